"""Reads a page of the guide as the steps that a reader would take.

- An `sh` block has one command on each line.
- In a `console` block, commands follow `$ `. The other lines must appear in the output, in order,
  and `…` stands for any text. A command must succeed, unless `echo $?` shows another exit code.
- Of a `cron` block, the `retrywise` command is run once, against the sandbox.
- Any other block is a file, which the line before it names: "Save this as `name`:".
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

BLOCK = re.compile(r"(.*?)^```(\w+)\n(.*?)^```$", re.M | re.S)


@dataclass
class File:
    name: str
    text: str


@dataclass
class Command:
    line: str
    output: list[str] = field(default_factory=list)
    exit_code: int = 0

    def first_missing(self, printed: str) -> str | None:
        """The first line that the page shows and the command did not print."""
        lines = iter(printed.splitlines())
        for shown in self.output:
            pattern = ".*".join(re.escape(part) for part in " ".join(shown.split()).split("…"))
            if pattern != ".*" and not any(
                re.fullmatch(pattern, " ".join(line.split())) for line in lines
            ):
                return shown
        return None


def steps(page: str) -> Iterator[File | Command]:
    blocks = BLOCK.findall(page)
    if 2 * len(blocks) != page.count("```"):
        raise ValueError("each block needs a language, and no indent")
    for lead, language, text in blocks:
        if language == "sh":
            yield from map(Command, join_continued(text).splitlines())
        elif language == "console":
            yield from session(join_continued(text))
        elif language == "cron":
            yield Command(text[text.index("retrywise ") :].strip() + " $SANDBOX")
        elif name := re.search(r"as\s`(\S+)`:\s*$", lead):
            yield File(name[1], text)
        else:
            raise ValueError(f"the block after {lead[-60:]!r} is neither run nor saved")


def join_continued(text: str) -> str:
    return text.replace("\\\n", "")


def session(text: str) -> list[Command]:
    commands: list[Command] = []
    for entry in re.split(r"^\$ ", text, flags=re.M)[1:]:
        line, *output = entry.splitlines()
        if line == "echo $?":
            commands[-1].exit_code = int(output[0])
        else:
            commands.append(Command(line, [shown for shown in output if shown]))
    return commands

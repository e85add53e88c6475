//! Reads one request from each line: a URL, a quoted URL or a JSON object.

use super::columns::{self, Name};
use super::lines::{Lines, TextLine};
use super::{BadLine, Entry, InputError, Line, Note, Options, Problem, Sink, address, json};

pub(super) fn read(
    lines: &mut Lines<'_>,
    is_csv: bool,
    options: &Options,
    sink: &mut Sink<'_>,
) -> Result<(), InputError> {
    let sample = lines.sample()?;
    let header = find_header(sample, is_csv, options).cloned();
    if !sample.iter().any(is_object) {
        check_columns(header.as_ref(), options)?;
    }
    let has_labels = has_labels(sample, options);
    sink.notes.extend(header.as_ref().map(|line| Note::Heading { last_line: line.number }));
    sink.notes.extend(has_labels.then_some(Note::LabelsLeftOut));
    let is_heading = |line: &TextLine| {
        header.as_ref().is_some_and(|h| line.number <= h.number || line.trimmed() == h.trimmed())
    };

    while let Some(line) = lines.next()? {
        if is_filler(&line) || is_heading(&line) {
            continue;
        }
        if sink.push(parse(&line, has_labels, options)).is_break() {
            break;
        }
    }
    Ok(())
}

/// Whether most lines are a URL, a space and labels, as in `https://shop.test/ 12:1 340:1`.
///
/// People also leave spaces in URLs, as in `/wiki/New York` and `?q=phone 12`, so words and a
/// lone number are labels only if the user asks for a column.
fn has_labels(sample: &[TextLine], options: &Options) -> bool {
    let are_labels = |rest: &str| {
        let is_figure = |word: &str| {
            let figure = word.rsplit_once(':').map_or(word, |(_name, value)| value);
            figure.contains(|c: char| c.is_ascii_digit())
                && figure.chars().all(|c| c.is_ascii_digit() || "+-.,eE".contains(c))
        };
        let are_figures = rest.split_whitespace().all(is_figure) && rest.contains([':', ' ']);
        are_figures || options.url_column.is_some()
    };
    let urls = || sample.iter().filter(|line| address::is_url(first_word(line.trimmed()).0));
    let rests = urls().map(|line| first_word(line.trimmed()).1);
    rests.filter(|rest| !rest.is_empty() && are_labels(rest)).count() * 2 > urls().count()
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

fn parse(line: &TextLine, has_labels: bool, options: &Options) -> Line {
    let text = line.trimmed();
    let entry = match &line.problem {
        Some(problem) if is_object(line) => Err(json::bad_line(text, problem.clone())),
        Some(problem) => Err(BadLine::new(text, problem.clone())),
        None if is_object(line) => return json::parse(line.number, text, options),
        None if has_labels && !text.starts_with('"') => Ok(Entry::bare(first_word(text).0)),
        None => unquote(text).map(Entry::bare).map_err(|problem| BadLine::new(text, problem)),
    };
    Line::bare(line.number, entry)
}

fn is_object(line: &TextLine) -> bool {
    line.trimmed().starts_with('{')
}

/// A comment, or a spreadsheet's empty row.
fn is_filler(line: &TextLine) -> bool {
    let text = line.trimmed();
    let is_empty_row = text == "\"\"" || text.chars().all(|c| matches!(c, ',' | ';' | '\t' | ' '));
    text.starts_with('#')
        || text.starts_with("// ")
        || line.is_fence()
        || (is_empty_row && line.problem.is_none())
}

/// Takes the quotes off a JSON string, or off the cell of a one-column CSV file.
fn unquote(text: &str) -> Result<String, Problem> {
    let Some(rest) = text.strip_prefix('"') else { return Ok(text.to_owned()) };
    serde_json::from_str(text).or_else(|_| match rest.strip_suffix('"') {
        Some(inside) if inside.replace("\"\"", "").contains('"') => Err(Problem::NotAUrl),
        Some(inside) => Ok(inside.replace("\"\"", "\"")),
        None if rest.contains('"') => Err(Problem::NotAUrl),
        None => Err(Problem::UnclosedQuote),
    })
}

fn cell(line: &TextLine) -> String {
    unquote(line.trimmed()).unwrap_or_default()
}

/// A plain list's header must announce URLs; that of a CSV file may have any name.
fn find_header<'a>(
    sample: &'a [TextLine],
    is_csv: bool,
    options: &Options,
) -> Option<&'a TextLine> {
    let is_data = |line: &TextLine| {
        let text = cell(line);
        line.problem.is_some() || is_object(line) || text.contains(":/") || address::is_url(&text)
    };
    let rank = |line: &TextLine| {
        let text = cell(line);
        let name = columns::name(&text);
        let wanted = options.url_column.as_ref().is_some_and(|w| w.eq_ignore_ascii_case(&text));
        let any_name = is_csv && columns::could_be_heading(&text);
        (wanted || name > Name::Other || any_name).then_some((wanted, name))
    };
    let top = sample.iter().filter(|line| !is_filler(line)).take_while(|line| !is_data(line));
    let ranked = top.filter_map(|line| Some((rank(line)?, line)));
    ranked.reduce(|best, next| if next.0 > best.0 { next } else { best }).map(|(_, line)| line)
}

/// A list has one column, so a flag that names another is a mistake.
fn check_columns(header: Option<&TextLine>, options: &Options) -> Result<(), InputError> {
    let name = header.map(cell);
    for (flag, wanted) in
        [("--url-column", &options.url_column), ("--id-column", &options.id_column)]
    {
        let Some(wanted) = wanted else { continue };
        let is_named = name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(wanted));
        if !is_named && wanted != "1" && wanted != "A" {
            let columns = vec!["1 (the input is a plain list)".to_owned()];
            return Err(InputError::UnknownColumn { flag, wanted: wanted.clone(), columns });
        }
    }
    Ok(())
}

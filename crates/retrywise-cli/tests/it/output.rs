//! Where a page goes: stdout, `-o` and `--json`.

use std::{fs, io};

use retrywise_testkit::{Reply, Server};

use crate::harness::{Run, URL, against, fetch, retrywise};
use crate::job::files_under;

#[test]
fn a_file_is_replaced_only_by_a_page() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("page.html");
    fs::write(&file, "the old page").unwrap();
    let api = Server::script([Reply::status(500), Reply::ok("new")]);
    for (exit, content) in [(1, "the old page"), (0, "new")] {
        fetch(&api, &["-o", file.to_str().unwrap()]).exits(exit).prints("");
        assert_eq!(fs::read_to_string(&file).unwrap(), content);
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
    }
}

#[test]
fn an_unwritable_file_is_found_before_paying() {
    let (dir, api) = (tempfile::tempdir().unwrap(), Server::script([Reply::ok("")]));
    for path in ["missing/page", "missing/", ".", &"n".repeat(300)] {
        let ran = against(&api, &["fetch", URL, "-o", path]).current_dir(&dir).run();
        ran.exits(2).says("cannot write");
    }
    assert!(api.seen().is_empty());
}

#[cfg(unix)]
#[test]
fn devices_and_links_are_written_through() {
    let (dir, api) = (tempfile::tempdir().unwrap(), Server::script([Reply::ok("page")]));
    fetch(&api, &["-o", "/dev/null"]).exits(0).prints("");
    fetch(&api, &["-o", "/dev/stdout"]).exits(0).prints("page");
    let link = dir.path().join("link");
    std::os::unix::fs::symlink("real", &link).unwrap();
    fetch(&api, &["-o", link.to_str().unwrap()]).exits(0);
    assert_eq!(fs::read(dir.path().join("real")).unwrap(), b"page");
}

#[cfg(target_os = "linux")]
#[test]
fn a_paid_page_outlives_a_full_disk() {
    let (dir, api) = (tempfile::tempdir().unwrap(), Server::script([Reply::ok("page")]));
    let ran = against(&api, &["fetch", URL, "-o", "/dev/full"]).env("TMPDIR", dir.path()).run();
    let kept = fs::read_dir(&dir).unwrap().next().unwrap().unwrap().path();
    ran.exits(1).says(kept.to_str().unwrap());
    assert_eq!(fs::read(kept).unwrap(), b"page");
}

#[test]
fn closed_pipes_are_no_failure() {
    let closed = || io::pipe().unwrap().1;
    let api = Server::script([Reply::ok("page")]);
    against(&api, &["fetch", URL]).stdout(closed()).stderr(closed()).run().exits(0);
    for args in [&["--help"][..], &["completions", "bash"], &["sandbox", "--list"]] {
        assert_eq!(retrywise(args).stdout(closed()).run().exits(0).stderr, "");
    }
}

#[test]
fn json_describes_failure_and_success_alike() {
    let page = Reply::ok(b"\xff").header("x-request-id", "r-2").header("zr-final-url", URL);
    let api = Server::script([Reply::status(404).body("gone"), page]);
    let failed = fetch(&api, &["--json"]).exits(1).json();
    assert_eq!([&failed["url"], &failed["reason"], &failed["body"]], [URL, "permanent", "gone"]);
    assert_eq!([&failed["status"], &failed["credits"]], [404, 1]);

    let done = fetch(&api, &["--json"]).exits(0).json();
    assert_eq!(
        [&done["body_base64"], &done["request_id"], &done["final_url"]],
        ["/w==", "r-2", URL]
    );
    assert_eq!(done["tries"][0]["verdict"], "success");
}

#[test]
fn a_paid_body_that_cannot_be_decoded_is_kept_apart() {
    let api = Server::script([Reply::ok(b"\x01\x02").header("content-encoding", "unheard-of")]);
    for flags in [&[][..], &["-o", "out/page.html"]] {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("out")).unwrap();
        let mut command = against(&api, &["fetch", URL]);
        let ran = command.args(flags).current_dir(&dir).env("TMPDIR", dir.path()).run();
        let [kept] = &files_under(dir.path())[..] else { panic!("{}", ran.stderr) };
        assert_eq!(kept.parent().unwrap().ends_with("out"), !flags.is_empty());
        assert_eq!(fs::read(kept).unwrap(), b"\x01\x02");
        ran.exits(1).prints("").says(kept.file_name().unwrap().to_str().unwrap());
    }
    assert_eq!(fetch(&api, &["--json"]).exits(1).json()["body"], "\x01\x02");
}

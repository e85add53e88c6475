//! A job's fields, their changes, and `export`.

use std::fs;
use std::process::Command;

use calamine::{Data, Reader, Xlsx};
use retrywise_testkit::{Reply, Seen, Server};
use serde_json::{Value, json};

use crate::harness::{KEY, Run, against, retrywise, wait_until};
use crate::job::Job;

const NIGHTLY: [&str; 4] = ["--field=name=h1", "--field=price=b", "--max-age=20h", "--missing-ok"];

fn html(body: impl Into<String>) -> Reply {
    Reply::ok(body.into()).header("Content-Type", "text/html; charset=utf-8")
}

/// Its bytes are never the same twice.
fn product(seen: &Seen, price: &str) -> Reply {
    html(format!("<h1>Café</h1><b>{price}</b><i>visit {}</i>", seen.nth))
}

fn number(seen: &Seen) -> u32 {
    seen.target().rsplit('/').next().unwrap().parse().unwrap()
}

pub(crate) fn export(job: &Job, flags: &[&str]) -> Command {
    let mut command = retrywise(&["export", "job"]);
    command.args(flags).current_dir(job.path(""));
    command
}

/// These members of each line of a JSON Lines file.
fn columns(job: &Job, file: &str, names: &[&str]) -> Value {
    let text = fs::read_to_string(job.path(file)).unwrap();
    let rows = text.lines().map(|row| row.parse::<Value>().unwrap());
    rows.map(|row| names.iter().map(|&name| row[name].clone()).collect::<Value>()).collect()
}

pub(crate) fn exported(job: &Job, flags: &[&str], names: &[&str]) -> Value {
    export(job, flags).args(["-o", "out.jsonl"]).run().exits(0);
    columns(job, "out.jsonl", names)
}

fn changes_since(job: &Job, since: &str) -> Value {
    exported(job, &["--changes", "--since", since], &["change", "field", "old", "new"])
}

#[test]
fn a_host_with_no_field_on_any_page_is_named_though_other_hosts_have_them() {
    let api = Server::start(|seen: &Seen| match seen.target().contains("walled") {
        true => html("<p>Please show that you are a person.</p>"),
        false => product(seen, "9"),
    });
    let job = Job::of(0);
    let urls = (0..6).map(|n| format!("https://walled.test/{n}\nhttps://shop.test/{n}\n"));
    fs::write(job.path("both.txt"), urls.collect::<String>()).unwrap();
    let ran = job.reading("both.txt", &api, &NIGHTLY).run().exits(0);
    ran.says("no field was found on any of the 6 pages of walled.test. Look at");
}

#[test]
fn a_page_that_was_always_missing_stays_so_when_its_refresh_fails() {
    let api = Server::script([Reply::status(404), Reply::status(422)]);
    let job = Job::of(1);
    job.run(&api, &NIGHTLY).exits(0);
    job.a_day_passes();
    job.run(&api, &NIGHTLY).exits(1);
    assert_eq!(exported(&job, &[], &["missing", "stale"]), json!([[true, true]]));
}

#[test]
fn a_change_is_a_change_of_a_field() {
    let api = Server::start(|seen: &Seen| match (number(seen), seen.nth) {
        (2, 1..) | (3, 2..) => product(seen, "7.50"),
        (3, 1) => Reply::status(404),
        (4, 1) => Reply::status(422),
        _ => product(seen, "9"),
    });
    let job = Job::of(4);
    job.run(&api, &NIGHTLY).exits(0);
    job.a_day_passes();
    job.run(&api, &NIGHTLY).says("1 changed, 1 unchanged, 1 missing");
    let fields = |price| json!({"name": "Café", "price": price});
    assert_eq!(
        columns(&job, "job/results.jsonl", &["changed", "fields"]),
        json!([[false, fields("9")], [true, fields("7.50")], [true, null], [null, fields("9")]])
    );
    assert_eq!(
        exported(&job, &[], &["price", "missing", "stale"]),
        json!([
            ["9", false, false],
            ["7.50", false, false],
            [null, true, false],
            ["9", false, true]
        ])
    );
    let changes = changes_since(&job, "1h");
    let expected = [json!(["changed", "price", "9", "7.50"]), json!(["missing", null, null, null])];
    assert!(
        expected.iter().all(|change| changes.as_array().unwrap().contains(change)),
        "{changes}"
    );

    job.a_day_passes();
    job.run(&api, &NIGHTLY).exits(0);
    assert_eq!(changes_since(&job, "1h"), json!([["back", "price", "9", "7.50"]]));
    assert_eq!(changes_since(&job, "2020-01-01").as_array().unwrap().len(), 4 + 2 + 1);
}

#[test]
fn a_page_that_is_not_modified_keeps_its_fields() {
    let site = Server::start(|seen: &Seen| match seen.header("if-none-match") {
        Some(_) => Reply::status(304),
        None => product(seen, "9").header("ETag", "\"v1\""),
    });
    let job = Job::of(0);
    fs::write(job.path("urls.txt"), site.base_url()).unwrap();
    for _ in 0..2 {
        let mut run = retrywise(&["run", "urls.txt", "-o", "job", "--provider", "direct"]);
        run.args(NIGHTLY).current_dir(job.path("")).run().exits(0);
        job.a_day_passes();
    }
    assert_eq!(columns(&job, "job/results.jsonl", &["changed"]), json!([[false]]));
    assert_eq!(exported(&job, &[], &["price"]), json!([["9"]]));
}

#[test]
fn new_fields_are_read_from_the_disk_and_are_no_change() {
    let (job, api) = (Job::of(2), Server::start(|seen: &Seen| product(seen, "9")));
    job.run(&api, &["--field=price=h1", "--field=visit=i"]).exits(0);
    let file = &columns(&job, "job/results.jsonl", &["file"])[1][0];
    fs::remove_file(job.path("job").join(file.as_str().unwrap())).unwrap();
    job.run(&api, &[&NIGHTLY[..], &["--dry-run"]].concat()).exits(0);
    assert_eq!(exported(&job, &[], &["price", "visit"])[0], json!(["Café", "visit 0"]));

    let ran = job.run(&api, &NIGHTLY).exits(0).says("lacks the job's fields visit");
    ran.says("1 page on disk was read again").says("cannot be read from 1 page");
    assert_eq!((api.seen().len(), exported(&job, &[], &["price"])), (2, json!([["9"], ["Café"]])));
    let export = retrywise(&["export", "job"]).current_dir(job.path("")).run();
    export.exits(0).says("1 row has not been read again");

    job.a_day_passes();
    job.run(&api, &NIGHTLY).exits(0);
    assert_eq!(exported(&job, &[], &["price"]), json!([["9"], ["9"]]));
    assert_eq!(changes_since(&job, "1h"), json!([]));
}

#[test]
fn reading_again_goes_on_where_it_was_cut_off_and_shows_no_key() {
    let (job, api) = (Job::of(3), Server::start(|seen: &Seen| product(seen, KEY)));
    job.run(&api, &NIGHTLY).exits(0);
    job.store().execute("UPDATE pages SET read_with = 1, fields = '{}' WHERE id > 1", []).unwrap();
    job.run(&api, &NIGHTLY).exits(0).says("2 pages on disk were read again");
    assert_eq!(exported(&job, &[], &["price"]), json!([["***"], ["***"], ["***"]]));
}

#[test]
fn a_kept_body_that_passes_a_new_check_has_its_fields_compared() {
    let api = Server::start(|seen: &Seen| product(seen, &seen.nth.to_string()));
    let (job, checked) = (Job::of(1), [&NIGHTLY[..], &["--expect-text=visit 0"]].concat());
    job.run(&api, &checked).exits(0);
    job.a_day_passes();
    job.run(&api, &checked).exits(1);
    job.run(&api, &["--field=price=b"]).exits(0).says("1 now pass");
    assert_eq!(changes_since(&job, "1h"), json!([["changed", "price", "0", "1"]]));
}

#[test]
fn a_run_that_leaves_out_all_fields_is_refused() {
    let (job, api) = (Job::of(1), Server::start(|seen: &Seen| product(seen, "9")));
    job.run(&api, &NIGHTLY).exits(0);
    job.a_day_passes();
    job.run(&api, &["--max-age=20h"]).exits(2).says("has the fields name, price");
    against(&api, &["run", "--out=job"]).current_dir(job.path("")).run().exits(2);
    assert_eq!((api.seen().len(), exported(&job, &[], &["price"])), (1, json!([["9"]])));
}

#[test]
fn a_run_warns_of_a_redesign_and_not_of_a_few_products_that_sell_out() {
    let api = Server::start(|seen: &Seen| match (seen.nth, number(seen)) {
        (0, _) | (1, 2..) => product(seen, "9"),
        _ => html("<h1>Café</h1>"),
    });
    let job = Job::of(12);
    for _ in 0..2 {
        job.run(&api, &NIGHTLY).exits(0).hides("nearly always");
        job.a_day_passes();
    }
    let ran = job.run(&api, &NIGHTLY).exits(0).hides("field name");
    ran.says("shop.test nearly always had the field price, but 12 of its 12")
        .says("1-shop-test-1.html");
}

fn awkward_job() -> Job {
    let api = Server::start(|_: &Seen| html("<h1>=1+1</h1><b>-5.50</b><li>S<li>M, L"));
    let job = Job::of(0);
    let input = "url,id,Price,stale\nhttps://shop.test/1,007,\"Crème\nbrûlée\",0042\n";
    fs::write(job.path("in.csv"), input).unwrap();
    let fields = ["--field=url=h1", "--field=price=b", "--field=sizes=all:li"];
    job.reading("in.csv", &api, &fields).run().exits(0);
    job
}

#[test]
fn csv_keeps_text_as_text_and_every_column_apart() {
    let job = awkward_job();
    let csv = export(&job, &[]).run().exits(0).text();
    let expected = "url,ids,input_Price,input_stale,field_url,price,sizes,missing,stale,fetched_at\n\
        https://shop.test/1,\"007\",\"Crème\nbrûlée\",\"0042\",\"'=1+1\",-5.50,\"[\"\"S\"\",\"\"M, L\"\"]\",false,false,\"20";
    assert!(csv.starts_with(expected), "{csv}");
    export(&job, &["-o", "out.csv"]).run().exits(0);
    assert_eq!(fs::read_to_string(job.path("out.csv")).unwrap(), format!("\u{feff}{csv}"));
    let names = ["ids", "field_url", "sizes"];
    assert_eq!(exported(&job, &[], &names), json!([[["007"], "=1+1", ["S", "M, L"]]]));
}

#[test]
fn a_workbook_has_texts_and_numbers_and_no_formula() {
    let job = awkward_job();
    export(&job, &["-o", "out.xlsx"]).run().exits(0);
    let mut book: Xlsx<_> = calamine::open_workbook(job.path("out.xlsx")).unwrap();
    let sheet = book.worksheet_range("Sheet1").unwrap();
    let texts = ["007", "Crème\nbrûlée", "0042", "=1+1"].map(Data::from);
    assert_eq!(sheet[1][1..6], [&texts[..], &[Data::Float(-5.5)]].concat());
    assert!(book.worksheet_formula("Sheet1").unwrap().is_empty());
}

#[test]
fn an_export_that_is_refused_replaces_nothing() {
    let job = awkward_job();
    let results = fs::read(job.path("job/results.jsonl")).unwrap();
    export(&job, &["-o", "job/results.jsonl"]).run().exits(2).says("a job's state");
    export(&job, &["-o", "out.xls"]).run().exits(2).says(".xlsx");
    export(&job, &["-o", "nowhere/out.csv"]).run().exits(1).says("cannot write nowhere/out.csv");
    export(&job, &["--since", "1d"]).run().exits(2).says("--changes");
    export(&job, &["--changes", "--since", "Monday"]).run().exits(2).says("2027-01-31");
    assert_eq!(fs::read(job.path("job/results.jsonl")).unwrap(), results);
}

#[test]
fn an_export_works_while_the_job_runs_and_ends_quietly_when_its_reader_leaves() {
    let (job, api) = (Job::of(5000), Server::start(|_: &Seen| Reply::hang()));
    let _running = job.command(&api, &NIGHTLY).start();
    wait_until(|| !api.seen().is_empty());
    assert_eq!(export(&job, &[]).run().exits(0).text().lines().count(), 5001);
    let mut exporting = export(&job, &[]).start();
    drop(exporting.child().stdout.take());
    assert_eq!(exporting.finish().exits(0).stderr, "");
}

//! `retrywise report`

use std::fs;

use retrywise_testkit::{Reply, Server};
use serde_json::json;

use crate::harness::{KEY, Ran, Run, retrywise, wait_until};
use crate::job::{Job, page};

fn report(job: &Job, flags: &[&str]) -> Ran {
    retrywise(&["report", "job"]).args(flags).current_dir(job.path("")).run()
}

fn html(job: &Job) -> String {
    report(job, &["-o", "-"]).exits(0).text()
}

#[track_caller]
fn assert_shows(html: &str, part: &str) {
    assert!(html.contains(part), "no {part:?} in: {html}");
}

/// Four pages, two 404s and an uncertain request.
fn mixed_job() -> Job {
    let api = Server::start(|seen| match seen.target().chars().last() {
        Some('1' | '2') => Reply::problem(404, "RESP002"),
        Some('3') => Reply::reset(),
        _ => page(seen),
    });
    let job = Job::of(7);
    job.run(&api, &["--js-render"]).exits(1);
    job
}

#[test]
fn a_job_that_is_kept_fresh_shows_its_nights_and_its_curve() {
    let api = Server::start(|seen| Reply::ok(format!("<b>{}</b>", seen.nth)));
    let (job, flags) = (Job::of(10), ["--field", "price=b", "--keep-fresh", "97%"]);
    job.run(&api, &flags).exits(0).says("about 100.0% fresh");
    assert!(!html(&job).contains("The nights"));
    job.a_day_passes();
    job.store().execute("UPDATE job SET planner = NULL", []).unwrap();
    let forecast = job.run(&api, &[&flags[..], &["--dry-run"]].concat()).exits(0).text();
    assert_shows(&forecast, "97% would take about");

    job.run(&api, &flags).exits(0).says("This run took 10 credits");
    let html = html(&job);
    assert_shows(&html, "<td>10</td><td>10</td><td>10</td><td>100.0%</td>");
    assert_shows(&html, "<td>10</td><td>10</td><td>0</td><td>100.0%</td>");
    assert_shows(&html, "97%, this job's target");
    assert_shows(&html, "100%</th><td>10</td><td>10 credits</td>");
}

#[test]
fn the_figures_are_those_of_status() {
    let job = mixed_job();
    let (html, status) = (html(&job), job.status(&["--json"]).json());
    for state in ["done", "rejected", "exhausted", "uncertain", "invalid", "pending"] {
        assert_shows(&html, &format!(r#"id="{state}">{}<"#, status[state]));
    }
    for (card, field) in [
        ("Obtained", "done"),
        ("Paid", "credits"),
        ("Spent on failures", "credits_on_failures"),
        ("Sent", "tries"),
    ] {
        assert_shows(&html, &format!(r#"{card}</dt><dd class="figure">{} "#, status[field]));
    }
    let host = |field: &str| status["hosts"][0][field].as_u64().unwrap();
    assert_shows(&html, &format!("perhaps {} more", status["credits_uncertain"]));
    let [done, tries, on_failures] = ["done", "tries", "credits_on_failures"].map(host);
    let (missing, spent) = (host("requests") - done, host("credits") + host("credits_uncertain"));
    let cells = format!(
        "<td>{done}</td><td>{missing}</td><td class=\"extra\">{tries}</td><td>{spent}</td>\
         <td>{on_failures}</td>"
    );
    assert_eq!(html.matches(&cells).count(), 2, "the host and the total, in: {html}");
    for command in status["next"].as_array().unwrap() {
        assert_shows(&html, command.as_str().unwrap());
    }
    assert_shows(&html, r#"<a href="https://shop.test/2""#);
}

#[test]
fn markup_stays_text_and_only_web_urls_are_links() {
    let job = mixed_job();
    job.store()
        .execute_batch(
            r#"UPDATE requests SET url = url || '"><x-url>', code = '<x-code>';
               UPDATE requests SET url = 'javascript:void(0)' WHERE line = 1;
               UPDATE lanes SET host = '<x-host>';
               UPDATE job SET command = '</pre><x-command>';
               INSERT INTO ids SELECT id, '<x-id>', line FROM requests;
               INSERT INTO requests (line, url, state, reason)
                   VALUES (8, '<x-line>', 'invalid', '<x-problem>')"#,
        )
        .unwrap();
    let html = html(&job);
    for place in ["url", "code", "host", "command", "id", "line", "problem"] {
        assert_shows(&html, &format!("&lt;x-{place}&gt;"));
    }
    assert_shows(&html, "<li>javascript:void(0)");
    assert_shows(&html, r#"href="https://shop.test/2&quot;&gt;"#);
    assert_shows(&html, "default-src 'none'");
    assert!(!html.contains("<x-") && !html.contains("<script"), "{html}");
}

#[test]
fn no_password_or_key_is_shown() {
    let job = Job::of(0);
    let urls = format!(
        "https://me:hush@a.test/\nhttps://b.test/?password=hush\nhttps://c.test/{KEY}\n\
         ftp://me:hush@d.test/\n"
    );
    fs::write(job.path("urls.txt"), urls).unwrap();
    job.run(&Server::start(|_| Reply::problem(404, "RESP002")), &[]).exits(1);
    let html = report(&job, &["-o", "-"]).exits(0).hides("hush").hides(KEY).text();
    assert_shows(&html, "https://b.test/?password=***");
}

#[test]
fn it_goes_in_the_folder_unless_told_otherwise() {
    let job = mixed_job();
    let path = report(&job, &[]).exits(0).text();
    assert!(path.trim().ends_with("report.html"), "{path}");
    assert_eq!(fs::read_to_string(job.path(path.trim())).unwrap(), html(&job));
    report(&job, &["-o", "other.html"]).exits(0).prints("other.html\n");
    report(&job, &["-o", "absent/page.html"]).exits(1).says("cannot write absent/page.html");
    report(&job, &["-o", "job/job.sqlite"]).exits(2).says("a job's state");
    report(&job, &["--price-per-gb", "3"]).exits(2).says("bills in credits");
    report(&Job::of(0), &[]).exits(2).says("there is no job");
}

#[test]
fn it_works_during_a_run_and_on_an_empty_job() {
    let (job, hung) = (Job::of(3), Server::start(|_| Reply::hang()));
    let running = job.command(&hung, &[]).start();
    wait_until(|| !hung.seen().is_empty());
    assert_shows(&html(&job), "Still running");
    drop(running);
    job.store().execute("DELETE FROM requests", []).unwrap();
    assert_shows(&html(&job), "No request has ended yet");
}

#[test]
fn a_direct_job_is_billed_in_bytes() {
    let (job, site) = (Job::of(0), Server::start(|_| Reply::ok("page")));
    fs::write(job.path("urls.txt"), site.base_url()).unwrap();
    let run = ["run", "urls.txt", "--out", "job", "--provider", "direct"];
    retrywise(&run).current_dir(job.path("")).run().exits(0);
    let price = ["--price-per-gb", "1000000000"];
    let status = job.status(&[price[0], price[1], "--json"]).json();
    let html = report(&job, &[price[0], price[1], "-o", "-"]).exits(0).text();
    assert_shows(&html, &format!(">{} B<", status["bytes"]));
    assert_shows(&html, &format!("costing {},", status["cost"].as_str().unwrap()));
    assert!(!html.contains("redit"), "{html}");
}

#[test]
fn many_hosts_and_causes_are_summed_up() {
    let job = mixed_job();
    job.store()
        .execute_batch(
            "WITH RECURSIVE n (i) AS (SELECT 10 UNION ALL SELECT i + 1 FROM n WHERE i < 909)
             INSERT INTO lanes SELECT i, i || '.test', 0, 1, 1 FROM n;
             INSERT INTO requests (lane, line, url, state, status, code, ended)
             SELECT id, id, 'https://' || host || '/' || hex(zeroblob(999)), 'rejected', 400, id, id
             FROM lanes WHERE id >= 10",
        )
        .unwrap();
    let html = html(&job);
    assert_eq!(job.status(&["--json"]).json()["rejected"], json!(902));
    assert_shows(&html, "Other hosts (851)");
    assert_shows(&html, "882 more had rarer causes");
    assert!(html.len() < 100_000, "{} bytes", html.len());
}

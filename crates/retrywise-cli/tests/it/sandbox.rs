//! `retrywise sandbox`

use retrywise_lab::Scenario;
use retrywise_testkit::{Reply, Server};

use crate::harness::{Run, retrywise};

#[cfg(unix)]
#[test]
fn it_prints_its_address_and_then_its_bill() {
    use std::io::{BufRead, BufReader};

    use rustix::process::Signal;

    for signal in [Signal::INT, Signal::TERM] {
        let mut sandbox =
            retrywise(&["sandbox", "--listen", "127.0.0.1:0", "--slots", "3"]).start();
        let stdout = BufReader::new(sandbox.child().stdout.as_mut().unwrap());
        let base_url = stdout.lines().next().unwrap().unwrap();
        retrywise(&["fetch", "a.test", "--js-render", "--base-url", &base_url]).run().exits(0);
        sandbox.signal(signal);
        let bill = sandbox.finish().exits(130).says("1 page for 5 credits").json();
        assert_eq!([&bill["credits"], &bill["slots"]], [5, 3]);
    }
}

#[test]
fn every_scenario_is_listed() {
    let list = retrywise(&["sandbox", "--list"]).run().exits(0).text();
    let names = list.lines().map(|line| line.split(' ').next().unwrap());
    assert!(names.eq(Scenario::all().iter().map(|scenario| scenario.name())));
}

#[test]
fn a_port_in_use_is_bad_usage() {
    let other = Server::script([Reply::ok("")]);
    let ran = retrywise(&["sandbox", "--listen", &other.addr().to_string()]).run();
    ran.exits(2).prints("").says("choose another address");
}

//! Reading, layering and writing a policy.

use retrywise_core::*;

use crate::rig::*;

fn rules(text: &str) -> Result<Rules, PolicyError> {
    Rules::new(Provider::ZENROWS, &Policy::from_toml(text)?)
}

fn tries(policy: &Policy, host: &str) -> usize {
    let rules = Rules::new(Provider::ZENROWS, policy).unwrap();
    Rig { rules, ..Rig::zenrows("") }.run(host, &[status(503)]).tries().len()
}

const FILE: &str = r#"
    retries = 1
    [hosts."Example.com"]
    retries = 3
    breaker.min_park = "5m"
    [hosts."*.shop.example.com"]
    retries = 0
"#;

#[test]
fn the_most_specific_host_wins_and_covers_its_subdomains() {
    let policy = Policy::from_toml(FILE).unwrap();
    let hosts = ["notexample.com", "example.com", "www.example.com:8080", "a.shop.example.com"];
    assert_eq!(hosts.map(|host| tries(&policy, host)), [2, 4, 4, 1]);
}

#[test]
fn a_host_with_a_port_is_more_specific_than_one_without() {
    let text = "hosts.'a.test'.retries = 1\nhosts.'a.test:81'.retries = 3\nhosts.test.retries = 0";
    let policy = Policy::from_toml(text).unwrap();
    let hosts = ["a.test", "a.test:82", "b.a.test:81", "aa.test:81", "a.test.example"];
    assert_eq!(hosts.map(|host| tries(&policy, host)), [2, 2, 4, 1, 3]);
}

#[test]
fn a_value_is_set_as_a_file_writes_it_or_bare() {
    let shown = |policy| Rules::new(Provider::ZENROWS, &policy).unwrap().to_toml();
    for (key, written, bare) in [
        ("retry_statuses", "[422, 423]", "422,423"),
        ("retry_methods", r#"["GET", 'PUT']"#, "GET, PUT"),
        ("retry_methods", "[]", ""),
        ("max_wait", r#""5s""#, "5s"),
        ("preset", "'sdk'", "sdk"),
    ] {
        let expected = rules(&format!("{key} = {written}")).unwrap().to_toml();
        for value in [written, bare] {
            assert_eq!(shown(Policy::default().set(key, value).unwrap()), expected);
        }
    }
}

#[test]
fn a_request_has_a_bounded_number_of_headers() {
    let mut request = Request::get("https://a.test/").unwrap();
    (0..1000).try_for_each(|_| request.add_header("a", b"1")).unwrap();
    assert_eq!(request.add_header("a", b"1"), Err(RequestError::TooManyHeaders));
}

#[test]
fn a_higher_layer_wins_even_over_a_hosts_setting() {
    let file = Policy::from_toml(FILE).unwrap();
    assert_eq!(tries(&Policy::default().retries(4).over(file.clone()), "example.com"), 5);
    assert_eq!(tries(&Policy::default().max_credits(9).over(file), "example.com"), 4);
    let standard = Policy::default().preset(Preset::Standard);
    assert_eq!(tries(&Policy::default().over(standard), "a"), 4);
}

#[test]
fn an_error_names_the_line_the_setting_and_the_fix() {
    let cases = [
        ("\nretrys = 1", r#"line 2: there is no setting "retrys"; the nearest is "retries""#),
        ("ratio = 0.1", r#"the nearest is "budget.ratio""#),
        ("retries = -1", r#"line 1: retries: "-1" is not a whole number"#),
        ("max_wait = 'soon'", "write it like 500ms"),
        ("timeout = 0", "timeout: it must be longer than 0"),
        ("multiplier = nan", "is not a number"),
        ("budget.ratio = 10", "a share up to 100%"),
        ("breaker.window = 65", "from 1 to 64"),
        ("preset = 'fast'", "one of pay-per-success, standard, sdk"),
        ("hosts.a.concurrency = 1", "use host_concurrency"),
        ("[hosts.example.com]\nretries = 1", "with the quotes"),
        ("[hosts.'a.test']\nbudgt.ratio = 1", r#"line 2: there is no setting "budgt.ratio""#),
        ("[hosts.a]\n[hosts.b]\nlimits.url = 1", "line 3: limits.url holds for all hosts"),
        ("[hosts.'a.test'.braker]\nwindow = 1", r#"the nearest is "breaker.window""#),
        ("hosts.'https://a/'.retries = 1", "is not a host"),
        ("breaker = { min_park = 9, max_park = 1 }", "swap them"),
        ("retry_statuses = [500]\nfinal_statuses = [500]", "line 2: 500 is in both"),
        ("retries = ", "line 1: this is not valid TOML"),
    ];
    for (text, expected) in cases {
        let message = rules(text).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    assert!(Rules::new(Provider::DIRECT, &Policy::default().concurrency(0)).is_err());
}

#[test]
fn the_written_policy_gives_the_same_rules_again() {
    let odd = "\u{feff}max_bytes='1.5GB'\nmultiplier=1e300\nbudget.ratio='0.125%'\nfloor=0.0015";
    for text in ["", "preset='standard'", "preset='sdk'", FILE, odd] {
        let first = rules(text).unwrap();
        assert_eq!(format!("{:?}", rules(&first.to_toml()).unwrap()), format!("{first:?}"));
    }
}

#[test]
fn a_unit_with_two_meanings_is_refused_with_its_setting_and_the_fix() {
    for (file, key, fix) in [
        ("max_credits = 9\n[spend]\nperiod = '1M'", "period", "such as 30d"),
        ("rate = '100/M'", "rate", "m for minutes"),
        ("max_bytes = '5Gb'", "max_bytes", "capital B"),
    ] {
        let error = Policy::from_toml(file).unwrap_err().to_string();
        assert!(error.contains(key) && error.contains(fix), "{error}");
    }
}

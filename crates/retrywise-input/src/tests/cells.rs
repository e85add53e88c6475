use super::*;

fn show(pairs: &[(String, String)]) -> String {
    pairs.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

fn columns(text: &str) -> Vec<String> {
    lines("a.csv", text).iter().map(|line| show(&line.columns)).collect()
}

fn params(text: &str, names: &[&str]) -> Vec<String> {
    let param_columns = names.iter().map(|&name| name.to_owned()).collect();
    let options = Options { param_columns, ..Options::default() };
    let (read, _) = try_read("-", text.as_bytes(), &options).unwrap();
    let describe = |line: Line| match line.entry {
        Ok(entry) => show(&entry.parts.own.params),
        Err(bad) => bad.to_string(),
    };
    read.into_iter().map(describe).collect()
}

#[test]
fn a_row_keeps_its_other_cells_under_distinct_names() {
    let text = "id,url,price,,Price,note,\n1,https://a.test/,2,x,3,,\n";
    assert_eq!(columns(text), ["price=2 4=x Price.1=3 note="]);
    assert_eq!(columns("Hat,https://a.test/\n"), ["1=Hat"]);
    assert_eq!(columns("name,url\nHat,https://a.test/?x=1,2\n"), ["name=Hat"]);
    let object =
        r#"{"url":"a.test","id":1,"body":"x","state":"TX","n":1.50,"no":null,"tags":["a"]}"#;
    assert_eq!(columns(object), [r#"state=TX n=1.50 tags=["a"]"#]);
}

#[test]
fn a_failed_row_brings_its_columns_and_not_its_outcome() {
    let outcome = r#""url":"a.test","state":"rejected","reason":"final","status":404"#;
    let text = format!("{{{outcome},\"columns\":{{\"colour\":\"red\"}}}}\n{{{outcome}}}");
    assert_eq!(columns(&text), ["colour=red", ""]);
}

#[test]
fn cells_lose_their_secrets() {
    let row = r#"{"url":"a.test","Password":"hush","keyword":"hat","next":"https://a.test/?token=hush","meta":{"a":[{"cookie":"hush"}]}}"#;
    let expected =
        r#"Password=*** keyword=hat next=https://a.test/?token=*** meta={"a":[{"cookie":"***"}]}"#;
    assert_eq!(columns(row), [expected]);
    assert_eq!(params("url,api_token\na.test,hush", &["api_token"]), ["api_token=hush"]);
}

#[test]
fn named_columns_are_parameters_however_a_spreadsheet_spells_them() {
    let text =
        "url;JS Render;wait;colour\na.test;TRUE;500.0;red\na.test;no;;\na.test;;;\na.test;FALSCH;;";
    assert_eq!(
        params(text, &["js_render", "wait"]),
        [
            "js_render=true wait=500",
            "js_render=false",
            "",
            "`js_render` must be true, false or empty"
        ]
    );
    assert!(params("url;wait\na.test;1.500", &["wait"])[0].contains("such as 1500"));
    assert_eq!(params(r#"[{"url":"a.test","device":"mobile"}]"#, &["device"]), ["device=mobile"]);
}

#[test]
fn a_column_named_like_an_option_draws_a_note() {
    for text in
        ["url,JS Render\nhttps://a.test/,true", r#"{"url":"https://a.test/","js_render":true}"#]
    {
        assert!(notes("-", text).last().unwrap().ends_with("add --param-columns js_render"));
    }
}

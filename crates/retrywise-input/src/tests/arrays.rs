use super::*;

#[test]
fn an_array_holds_urls_and_objects_and_a_bad_item_spoils_itself() {
    let text = "[\n\"https://a.test/1\",\n{\n\"id\": 7,\n\"url\": \"a.test\"\n},\nnull, [1]\n]\n\
                [\"https://a.test/2\"]\n";
    let expected =
        ["2 https://a.test/1", "3 [7] https://a.test", "7 !Item", "7 !Item", "9 https://a.test/2"];
    assert_reads("-", text, &expected);
    assert_reads("-", "[Shops]\nhttps://a.test/", &["1 !NotAUrl", "2 https://a.test/"]);
    assert_reads("-", "// May\n```json\n[\"https://a.test/\"]\n```", &["3 https://a.test/"]);
    assert!(error("-", "[ ]").contains("no URLs"));
}

#[test]
fn indenting_an_array_changes_no_request() {
    let compact = r#"[{"url":"https://a.test/","body":{"q":["a \" b\\",1]}}]"#;
    let indented = compact.replace("\":", "\": ").replace(',', ",\n  ");
    assert_eq!(lines("-", &indented), lines("-", compact));
    let body = lines("-", indented).remove(0).entry.unwrap().parts.own.body;
    assert_eq!(body.unwrap(), br#"{"q":["a \" b\\",1]}"#);
}

#[test]
fn a_broken_array_is_refused_with_its_place_and_none_of_its_values() {
    for text in ["[\"https://a.test/\",\n\"hunter2", "[\"https://a.test/\"]\n\"hunter2\""] {
        let message = error("-", text);
        assert!(message.contains("line 2") && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn an_array_is_streamed_and_an_endless_item_is_refused() {
    let endless = || b"[\"https://a.test/\",\n\"".chain(io::repeat(b'x'));
    let options = Options::default();
    read_stream(endless(), None, &options, &mut |_| ControlFlow::Break(())).unwrap();
    let read = read_stream(endless(), None, &options, &mut |_| ControlFlow::Continue(()));
    assert!(matches!(read, Err(InputError::LongItem { line: 2, .. })));
}

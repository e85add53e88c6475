use super::*;

fn with_columns(url: &str, id: Option<&str>) -> Options {
    Options { url_column: Some(url.into()), id_column: id.map(Into::into), ..Options::default() }
}

#[test]
fn a_list_skips_comments_and_blanks_and_keeps_urls_as_written() {
    assert_reads(
        "a.txt",
        "not a url\n# shops, all\n\n  HTTPS://Shop.test/../../x \r\nfile:///etc/hostname\rshop.test/é\n\
         https://\nreport.pdf\nann@shop.test\nhttps://a.test/1 https://a.test/2\nhttps://a.test/\0\n3.14",
        &[
            "1 !NotAUrl",
            "4 HTTPS://Shop.test/../../x",
            "5 !Scheme",
            "6 https://shop.test/é",
            "7 !Host",
            "8 !NotAUrl",
            "9 !NotAUrl",
            "10 !TrailingText",
            "11 !Character",
            "12 !NotAUrl",
        ],
    );
}

#[test]
fn urls_with_delimiters_stay_whole_in_a_list_and_in_one_column() {
    let (comma, semicolon) = ("https://shop.test/A?x=1,2", "https://shop.test/b;v=2");
    let plain = "https://shop.test/Paris,Texas";
    let lists: [&[&str]; 6] = [
        &[comma],
        &[semicolon],
        &[comma, semicolon],
        &[comma, comma],
        &[semicolon, semicolon],
        &[plain, "https://shop.test/"],
    ];
    for (name, header) in [("a.txt", ""), ("a.csv", ""), ("a.csv", "url\n"), ("a.csv", "Seite\n")] {
        for list in lists {
            let read = lines(name, format!("{header}{}", list.join("\n")));
            let urls: Vec<_> = read.into_iter().map(|line| line.entry.unwrap().url).collect();
            assert_eq!(urls, list, "{name} {header}");
        }
    }
}

#[test]
fn a_title_with_a_comma_does_not_split_a_list() {
    let text = "Shops, May\nhttps://a.test/?x=1,2";
    assert_reads("-", text, &["1 !NotAUrl", "2 https://a.test/?x=1,2"]);
}

#[test]
fn rows_that_could_be_one_url_are_split_by_extension_and_the_choice_is_noted() {
    let text = "https://a.test/1,red\nhttps://a.test/2,blue\n";
    assert_reads("a.csv", text, &["1 https://a.test/1", "2 https://a.test/2"]);
    assert_reads("-", text, &["1 https://a.test/1,red", "2 https://a.test/2,blue"]);
    assert!(notes("-", text)[0].contains("--url-column 1"));
    let (split, _) = try_read("-", text.as_bytes(), &with_columns("1", Some("B"))).unwrap();
    assert_eq!(summary(&split), ["1 [red] https://a.test/1", "2 [blue] https://a.test/2"]);
}

#[test]
fn a_table_may_have_a_title_empty_rows_and_any_column_name() {
    let text =
        "sep=;\nPrices, May;;\n;;\nProduct ID;Seite;Preis\n7;oops;1\n;;\n#8;a.test/x;1,5\n9;;2\n";
    assert_reads("-", text, &["5 [7] !NotAUrl", "7 [#8] https://a.test/x", "8 [9] !NoUrl"]);
    assert_eq!(
        notes("-", text),
        [
            "took lines 1 to 4 for a title and a header",
            "took URLs from column 2 (\"Seite\") and ids from column 1 (\"Product ID\")",
            "put https:// before the URL on line 7",
        ]
    );
}

#[test]
fn a_bad_first_row_is_not_taken_for_a_header() {
    assert_reads("a.csv", "1,oops\n2,https://a.test/\n", &["1 !NotAUrl", "2 https://a.test/"]);
    assert_reads("a.csv", "not a url\nhttps://a.test/\n", &["1 !NotAUrl", "2 https://a.test/"]);
}

#[test]
fn a_url_in_the_title_is_reported_and_a_repeated_header_is_skipped() {
    let text = "Source,https://a.test/\nid,url\n1,https://a.test/1\nid,url\n2,https://a.test/2";
    let expected = ["1 !AboveHeader", "3 [1] https://a.test/1", "5 [2] https://a.test/2"];
    assert_reads("a.csv", text, &expected);
}

#[test]
fn two_url_columns_need_a_choice_unless_one_is_called_url() {
    let row = "https://a.test/p,https://a.test/i";
    let text = format!("product,image\n{row}\n");
    let message = error("a.csv", &text);
    assert!(["\"product\"", "\"image\"", "--url-column"].iter().all(|s| message.contains(s)));
    assert!(error("-", row).contains("--url-column"));
    assert_reads("a.csv", format!("image_url,URL\n{row}"), &["2 https://a.test/i"]);

    let read = |column| try_read("a.csv", text.as_bytes(), &with_columns(column, None));
    assert_eq!(summary(&read("Image").unwrap().0), ["2 https://a.test/i"]);
    assert!(read("photo").unwrap_err().to_string().contains("1 (\"product\"), 2 (\"image\")"));
}

#[test]
fn a_quoted_cell_may_span_lines_but_an_unclosed_quote_spoils_one() {
    assert_reads(
        "a.csv",
        "url,note\nhttps://a.test/1,\"two\n\n# \"\"lines\"\"\"\nhttps://a.test/2,\"open\n\
         https://a.test/3,x\nhttps://a.test/4,5\"\n\"https://a.test/5,x\n\"https://a.test/6\",x",
        &[
            "2 https://a.test/1",
            "5 !UnclosedQuote",
            "6 https://a.test/3",
            "7 https://a.test/4",
            "8 !UnclosedQuote",
            "9 https://a.test/6",
        ],
    );
}

#[test]
fn a_url_cut_by_an_unquoted_delimiter_is_mended_or_reported() {
    assert_reads("a.csv", "id,url\n1,https://a.test/?x=1,2\n", &["2 [1] https://a.test/?x=1,2"]);
    assert_reads(
        "a.csv",
        "url,name\nhttps://a.test/?x=1,2,Hat\nhttps://a.test/b,Hat, red\n",
        &["2 !ExtraCells(',')", "3 https://a.test/b"],
    );
}

#[test]
fn a_query_is_never_cut_short_at_its_comma() {
    let (paris, other) = ("https://a.test/s?q=Paris", "https://a.test/b");
    for (name, text) in [
        ("a.txt", format!("{paris}, France\n{paris}, Texas\n{other}")),
        ("a.csv", format!("url\n{paris}, France\n{paris}, Texas\n{other}")),
        ("a.csv", format!("id,url\n1,{paris},New York\n2,{paris},Las Vegas\n3,{other}")),
        ("a.csv", format!("1,{paris},13.4\n2,{paris},9.9\n3,{other}")),
    ] {
        let read = summary(&lines(name, &text));
        assert!(read.len() == 3 && read[2].ends_with(other), "{read:?}");
        assert!(!read.iter().any(|row| row.ends_with(paris)), "{read:?}");
    }
}

#[test]
fn a_quoted_cell_may_list_urls_over_several_lines() {
    let images = "\"https://i.test/1,\nhttps://i.test/2, https://i.test/3,\nhttps://i.test/4\"";
    let text = format!("url,images\nhttps://a.test/1,{images}\nhttps://a.test/2,\n");
    assert_reads("a.csv", text, &["2 https://a.test/1", "5 https://a.test/2"]);
}

#[test]
fn a_comment_that_could_be_a_row_is_noted() {
    let text = "name,url\n# hats\n# 1 Best Seller,https://a.test/1\nHat,https://a.test/2\n";
    assert!(notes("a.csv", text).last().unwrap().contains("1, the first on line 3"));
}

#[test]
fn pictures_are_not_preferred_to_sites_that_lack_a_scheme() {
    let text = "id,website,image_link\n1,a.test,https://i.test/1.jpg\n";
    assert!(error("a.csv", text).contains("--url-column"));
}

#[test]
fn a_crawlers_export_gives_the_pages_that_it_crawled() {
    let row = "https://a.test/p,https://a.test/1,https://a.test/2";
    for header in [
        "Address,Canonical Link Element 1,Redirect URL",
        "Address,\"rel=\"\"next\"\" 1\",URL Encoded Address",
        "Page URL,Canonical URL,Final URL",
    ] {
        assert_reads("a.csv", format!("{header}\n{row}"), &["2 https://a.test/p"]);
    }
    let shops = "Address,Website\n1 High Street,https://a.test/\n";
    assert_reads("a.csv", shops, &["2 https://a.test/"]);
    assert!(
        error("a.csv", format!("Website,Product URL,Final URL\n{row}")).contains("--url-column")
    );
}

#[test]
fn figures_after_every_url_are_left_out() {
    for labels in ["12:1 340:1", "7:0.5", "qid:3 1:1e-3", "200  0.31", "2026-05-01 12:30:00"] {
        let text = format!("https://a.test/?x=1 {labels}\nhttps://a.test/b {labels}\n");
        assert_reads("-", &text, &["1 https://a.test/?x=1", "2 https://a.test/b"]);
        assert!(notes("-", &text)[0].starts_with("left out what follows"));
    }
}

#[test]
fn words_after_a_url_are_kept_with_a_warning_until_a_column_is_named() {
    let text = "https://a.test/New York\nhttps://a.test/?q=phone 12\n";
    let (whole, notes) = try_read("-", text.as_bytes(), &Options::default()).unwrap();
    assert_eq!(summary(&whole), ["1 https://a.test/New York", "2 https://a.test/?q=phone 12"]);
    let warnings: Vec<_> = notes.iter().filter(|note| note.is_warning()).collect();
    assert_eq!(warnings, [&Note::SpacesKept { count: 2, first_line: 1 }]);
    let (split, _) = try_read("-", text.as_bytes(), &with_columns("1", None)).unwrap();
    assert_eq!(summary(&split), ["1 https://a.test/New", "2 https://a.test/?q=phone"]);
}

#[test]
fn a_table_that_starts_like_another_format_is_still_a_table() {
    for id in ["P1", "MZ-250", "BZh", "ID3"] {
        assert_reads("-", format!("{id}\thttps://a.test/\n"), &["1 https://a.test/"]);
    }
}

#[test]
fn json_lines_carry_whole_requests() {
    let read = lines(
        "-",
        r#"{"url":"https://a.test/","id":12345678901234567890123,"method":"post","params":{"wait":1.50,"js_render":true,"no":null,"js_instructions":[{"z":1,"a":2}]},"headers":{"Cookie":"a=b"},"body":{"q":1}}
           {"url":"a.test","ids":["x","y"],"body_base64":"AP8=","state":"rejected","line":9,"method":null}
           "https:\/\/a.test\/bare""#,
    );
    let expected = [
        "1 [12345678901234567890123] https://a.test/",
        "2 [x] [y] https://a.test",
        "3 https://a.test/bare",
    ];
    assert_eq!(summary(&read), expected);
    let first = &read[0].entry.as_ref().unwrap().parts.own;
    let params: Vec<_> = first.params.iter().map(|(k, v)| format!("{k}={v}")).collect();
    assert_eq!(params, ["wait=1.50", "js_render=true", r#"js_instructions=[{"z":1,"a":2}]"#]);
    assert_eq!(first.method.as_deref(), Some("POST"));
    assert_eq!(first.headers, [("Cookie".to_owned(), "a=b".to_owned())]);
    assert_eq!(first.body.as_deref(), Some(&br#"{"q":1}"#[..]));
    assert_eq!(read[1].entry.as_ref().unwrap().parts.own.body, Some(vec![0, 255]));
}

#[test]
fn what_pasting_leaves_around_the_rows_is_skipped() {
    assert_reads("-", "```csv\nid,url\n1,https://a.test/\n```", &["3 [1] https://a.test/"]);
    assert_reads("-", "// May\n{\"url\":\"https://a.test/\"},\n", &["2 https://a.test/"]);
}

#[test]
fn bad_rows_never_echo_a_secret() {
    let rows = [
        r#"{"headers":{"X":"hunter2"},"url":"https://a.test/""#,
        r#"{"url":"https://a.test/","headers":"hunter2"}"#,
        r#"{"url":"https://a.test/","headers":{"X":"hunter2\r\nY: 1"}}"#,
        r#"{"url":{"X":"hunter2"}}"#,
        r#"{"headers":{"X":"hunter2"}}"#,
        r#"[{"X":"hunter2"}]"#,
        "Cookie: a=hunter2",
        "ftp://ann:hunter2@a.test/",
    ];
    let read = lines("a.jsonl", rows.join("\n"));
    assert_eq!(read.iter().filter(|line| line.entry.is_err()).count(), rows.len());
    assert!(!format!("{read:?}").contains("hunter2"), "{read:?}");
    assert_eq!(read[0].entry.as_ref().unwrap_err().text, "https://a.test/");
}

#[test]
fn a_line_over_the_limit_is_skipped() {
    let options = Options { max_line_bytes: 16, ..Options::default() };
    let text = format!("https://a.test/{}\r\nhttps://a.test/1\n", "x".repeat(200_000));
    let (read, _) = try_read("-", text.as_bytes(), &options).unwrap();
    assert_eq!(summary(&read), ["1 !TooLong { limit: 16 }", "2 https://a.test/1"]);
}

#[test]
fn windows_1252_may_first_appear_far_down() {
    let mut bytes = "https://a.test/\n".repeat(10_000).into_bytes();
    bytes.extend(b"https://a.test/caf\xE9\x80");
    assert_eq!(summary(&lines("-", &bytes)[10_000..]), ["10001 https://a.test/café€"]);
    assert!(notes("-", &bytes)[0].ends_with("Windows-1252, first on line 10001"));
}

#[test]
fn an_endless_input_is_streamed_until_the_caller_stops() {
    let endless = "https://a.test/\n".repeat(1000);
    let stream = endless.as_bytes().chain(io::repeat(b'x'));
    let mut seen = 0;
    let mut stop_at_three = |_| {
        seen += 1;
        if seen == 3 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    read_stream(stream, None, &Options::default(), &mut stop_at_three).unwrap();
    assert_eq!(seen, 3);
}

#[test]
fn unusable_input_names_the_fix() {
    let cases: [(&[u8], &str); 15] = [
        (b"", "no URLs"),
        (b"\xEF\xBB\xBF\n# nothing\n", "no URLs"),
        (b"id,url\n", "no URLs"),
        (b"name,price\nHat,3\n", "--url-column"),
        (b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1", ".xlsx"),
        (b"%PDF-1.7", ".pdf"),
        (b"\x1F\x8B\x08", "gzip"),
        (b"\x89PNG\r\n\x1A\n\0\0\0\rIHDR\0\0\0\x01", ".png"),
        (b"\x02\x03\x04\x05\x06", "binary"),
        (b"h\0t\0t\0p\0:\0/\0/\0a\0", "UTF-8"),
        (b"PAR1\x15\x04\x15\nhttps://a.test/\n", "Parquet"),
        (b"<shop><item><link>https://a.test/</link></item></shop>", "not a sitemap"),
        (b"\xFD7zXZ\0\0\x04", "unpack"),
        (b"PK\x03\x04 cut short", "save it again"),
        (b"{\n\"urls\": [\"https://a.test/\"]\n}", "jq"),
    ];
    for (bytes, expected) in cases {
        let message = error("a.csv", bytes);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_missing_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let source = Source::from_arg(folder.path().join("urls.txt"));
    let result = read(&source, &Options::default(), |_| ControlFlow::Continue(()));
    assert!(result.unwrap_err().to_string().contains("urls.txt"));
}

#[test]
fn gzip_is_unpacked_and_a_cut_one_is_refused() {
    let table = "https://a.test/1,red\nhttps://a.test/2,blue\n";
    assert_reads("a.CSV.gz", gzip(table), &["1 https://a.test/1", "2 https://a.test/2"]);
    let joined = [gzip("https://a.test/1\n"), gzip("https://a.test/2\n")].concat();
    assert_reads("-", &joined, &["1 https://a.test/1", "2 https://a.test/2"]);
    assert!(error("-", &joined[..joined.len() - 12]).contains("gzip"));
    let workbook = workbooks::workbook(&[("A", &[&["url"], &["https://a.test/"]])]);
    assert_reads("-", gzip(workbook), &["2 https://a.test/"]);
}

#[test]
fn a_format_or_a_delimiter_settles_a_doubt() {
    let first_url = |name, text: &str, format: Option<&str>, delimiter: Option<&str>| {
        let format = format.map(|it| it.parse().unwrap());
        let delimiter = delimiter.map(|it| it.parse().unwrap());
        let options = Options { format, delimiter, ..Options::default() };
        let (read, notes) = try_read(name, text.as_bytes(), &options).unwrap();
        assert!(!notes.iter().any(Note::is_warning));
        read[0].entry.clone().unwrap().url
    };
    let text = "https://a.test/1,red;x\nhttps://a.test/2,blue;y\n";
    assert_eq!(first_url("a.csv", text, Some("list"), None), "https://a.test/1,red;x");
    assert_eq!(first_url("-", text, None, Some(",")), "https://a.test/1");
    assert_eq!(first_url("-", text, Some("csv"), Some(";")), "https://a.test/1,red");
    assert_eq!(first_url("-", "https://a.test/1,red", Some("csv"), None), "https://a.test/1");
    assert_eq!(first_url("-", "7^https://a.test/1", None, Some("^")), "https://a.test/1");
    assert_eq!(first_url("-", "7\thttps://a.test/1,2", None, Some("tab")), "https://a.test/1,2");
    assert!(["", ";;", "\"", "a"].iter().all(|it| it.parse::<Delimiter>().is_err()));
}

#[test]
fn a_bare_host_may_have_an_underscore_and_a_heading_is_still_a_heading() {
    let hosts = ["1 https://gis_maps.a.test", "2 https://my_shop.test"];
    assert_reads("-", "gis_maps.a.test\nmy_shop.test", &hosts);
    assert_reads("-", "page,offer_data.price\na.test,9", &["2 https://a.test"]);
}

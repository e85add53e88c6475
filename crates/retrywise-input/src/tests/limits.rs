use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::*;

const TYPES: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
const URL_ROW: &str = r#"<row><c t="str"><v>https://a.test/</v></c></row>"#;

fn relationship(id: &str, kind: &str, target: &str) -> String {
    format!(r#"<Relationship Id="{id}" Type="{TYPES}/{kind}" Target="{target}"/>"#)
}

/// A workbook of one sheet, from XML that no writer would agree to.
pub(super) fn archive(rows: &str, links: &str, strings: &str, targets: &str) -> Vec<u8> {
    let relationships = |all: &str| format!("<Relationships>{all}</Relationships>");
    let sheets = r#"<workbook><sheets><sheet name="S" r:id="s"/></sheets></workbook>"#;
    let sheet = format!(
        "<worksheet><sheetData>{rows}</sheetData><hyperlinks>{links}</hyperlinks></worksheet>"
    );
    let parts = [
        ("_rels/.rels", relationships(&relationship("w", "officeDocument", "xl/workbook.xml"))),
        ("xl/workbook.xml", sheets.to_owned()),
        (
            "xl/_rels/workbook.xml.rels",
            relationships(&relationship("s", "worksheet", "worksheets/s.xml")),
        ),
        ("xl/worksheets/s.xml", sheet),
        ("xl/worksheets/_rels/s.xml.rels", relationships(targets)),
        ("xl/sharedStrings.xml", format!("<sst>{strings}</sst>")),
    ];
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (name, xml) in parts {
        zip.start_file(name, stored).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// Rows of three numbers, where the nth of `ranges` links to `https://a.test/n`.
pub(super) fn linked_sheet(rows: usize, ranges: &[String]) -> Vec<u8> {
    let (mut links, mut targets) = (String::new(), String::new());
    for (at, range) in ranges.iter().enumerate() {
        links += &format!(r#"<hyperlink ref="{range}" r:id="{at}"/>"#);
        targets += &relationship(&at.to_string(), "hyperlink", &format!("https://a.test/{at}"));
    }
    let row = format!("<row>{}</row>", "<c><v>1</v></c>".repeat(3));
    archive(&row.repeat(rows), &links, "", &targets)
}

#[track_caller]
fn limit_of(bytes: &[u8]) -> Limit {
    match try_read("-", bytes, &Options::default()) {
        Err(InputError::OverLimit(limit)) => limit,
        other => panic!("{:?}", other.map(|(lines, _)| lines.len())),
    }
}

#[test]
fn a_shared_string_counts_in_every_cell_that_shows_it() {
    let strings = format!("<si><t>{}</t></si>", "x".repeat(32_000));
    let row = |cells| format!("<row>{}</row>", r#"<c t="s"><v>0</v></c>"#.repeat(cells));
    let bytes = archive(&(row(1) + &row(100)), "", &strings, "");
    assert_eq!(limit_of(&bytes), Limit::Row { sheet: "S".into(), number: 2, limit: 1 << 20 });
    assert!(error("-", &bytes).contains("row 2 of sheet \"S\" has more than --max-line, 1MiB"));
}

#[test]
fn a_huge_cell_is_refused_however_it_is_written() {
    let long = "x".repeat(5 << 20);
    let runs = format!("<r><t>{}</t></r>", "x".repeat(1 << 10)).repeat(5 << 10);
    for (rows, strings) in [
        (format!("<row><c><v>{long}</v></c></row>"), String::new()),
        (format!("<row><c><is>{runs}</is></c></row>"), String::new()),
        (format!("<row spans=\"{long}\"/>"), String::new()),
        (URL_ROW.to_owned(), format!("<si>{runs}</si>")),
    ] {
        assert_eq!(limit_of(&archive(&rows, "", &strings, "")), Limit::Cell);
    }
}

#[test]
fn links_that_share_a_long_target_count_it_each() {
    let target = relationship("t", "hyperlink", &format!("https://a.test/{}", "x".repeat(1 << 20)));
    let links = r#"<hyperlink ref="B1" r:id="t"/>"#.repeat(400);
    assert_eq!(limit_of(&archive(URL_ROW, &links, "", &target)), Limit::Held);
}

#[test]
fn sheets_and_nesting_are_bounded() {
    assert_eq!(limit_of(&archive(URL_ROW, &"<sheet/>".repeat(10_000), "", "")), Limit::Sheets);
    assert_eq!(limit_of(&archive(&"<a>".repeat(1000), "", "", "")), Limit::Depth);
}

#[test]
fn the_unpacked_size_is_checked_as_declared_and_as_found() {
    let declaring = |size: u32| {
        let mut bytes = archive(URL_ROW, "", "", "");
        for entry in memchr::memmem::find_iter(&bytes.clone(), b"PK\x01\x02") {
            bytes[entry + 24..][..4].copy_from_slice(&size.to_le_bytes());
        }
        bytes
    };
    assert_eq!(limit_of(&declaring(1 << 30)), Limit::Unpacked);
    assert!(error("-", declaring(1)).contains("not a readable xlsx workbook"));
}

#[test]
fn every_row_of_many_gets_its_own_link() {
    let ranges: Vec<_> = (1..=3000).map(|row| format!("C{row}:D{row}")).collect();
    let read = summary(&lines("-", linked_sheet(3000, &ranges)));
    let expected: Vec<_> = (0..3000).map(|at| format!("{} https://a.test/{at}", at + 1)).collect();
    assert_eq!(read, expected);
}

#[test]
fn a_row_has_a_bounded_number_of_parameters_and_headers() {
    for field in ["params", "headers"] {
        let row = |count| {
            let pairs = vec![r#"["a","1"]"#; count].join(",");
            format!("{{\"url\":\"https://a.test/\",\"{field}\":[{pairs}]}}\n")
        };
        let refused = format!("2 !TooMany {{ field: {field:?}, limit: 1000 }}");
        assert_reads("-", row(1000) + &row(1001), &["1 https://a.test/", &refused]);
    }
}

#[test]
fn quotes_that_never_close_spoil_their_own_lines() {
    let text =
        format!("url,note\nhttps://a.test/1,x\n{}https://a.test/2,x", "a\",\"\n".repeat(3000));
    let read = summary(&lines("a.csv", text));
    assert_eq!(read.iter().filter(|row| row.ends_with("!UnclosedQuote")).count(), 3000);
    assert_eq!(read.last().unwrap(), "3003 https://a.test/2");
}

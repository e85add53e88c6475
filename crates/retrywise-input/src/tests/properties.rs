use csv::{QuoteStyle, WriterBuilder};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

const URL: &str = "https?://[a-z]{1,6}\\.test/[a-zé0-9/]{0,8}(\\?[a-z]=[0-9,;\"]{1,4})?";

#[derive(Debug, Clone, Copy)]
enum Charset {
    Utf8,
    Utf16Le,
    Utf16Be,
    Windows1252,
}

/// A way to save text: the encoding, whether UTF-8 has a BOM, and the line end.
fn saving() -> impl Strategy<Value = (Charset, bool, &'static str)> {
    let charsets = [Charset::Utf8, Charset::Utf16Le, Charset::Utf16Be, Charset::Windows1252];
    (select(charsets.to_vec()), any::<bool>(), select(vec!["\n", "\r\n", "\r"]))
}

fn save(text: &str, (charset, bom, line_end): (Charset, bool, &str)) -> Vec<u8> {
    let text = text.replace('\n', line_end);
    let bom = bom || matches!(charset, Charset::Utf16Le | Charset::Utf16Be);
    let marked = if bom { format!("\u{feff}{text}") } else { text.clone() };
    match charset {
        Charset::Utf8 => marked.into_bytes(),
        Charset::Utf16Le => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        Charset::Utf16Be => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        Charset::Windows1252 => encoding_rs::WINDOWS_1252.encode(&text).0.into_owned(),
    }
}

fn urls(lines: Vec<Line>) -> Vec<String> {
    lines.into_iter().map(|line| line.entry.unwrap().url).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_table_reads_back_in_every_dialect(
        rows in vec((URL, "[a-zü ,;\t\n\"]{0,12}"), 1..12),
        delimiter in select(b",;\t".to_vec()),
        quotes in select(vec![QuoteStyle::Necessary, QuoteStyle::Always]),
        header in select(vec![None, Some("url"), Some("Product link"), Some("Seite")]),
        title in any::<bool>(),
        turn in 0..3usize,
        name in select(vec!["a.csv", "-"]),
        saving in saving(),
    ) {
        // With no header and the URL first, a row may be one URL; that has a test of its own.
        let turn = if header.is_none() { 1 + turn % 2 } else { turn };
        let mut writer =
            WriterBuilder::new().delimiter(delimiter).quote_style(quotes).from_writer(vec![]);
        let mut write = |mut cells: [&str; 3]| {
            cells.rotate_right(turn);
            writer.write_record(cells).unwrap();
        };
        if let Some(header) = header {
            if title {
                write(["Shops, May", "", ""]);
            }
            write([header, "id", "note"]);
        }
        for (id, (url, note)) in rows.iter().enumerate() {
            write([url, &id.to_string(), note]);
        }
        let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();

        let read = lines(name, save(&text, saving));
        for (id, line) in read.iter().enumerate() {
            prop_assert_eq!(&line.ids, &Vec::from_iter(header.map(|_| id.to_string())));
        }
        prop_assert_eq!(urls(read), rows.into_iter().map(|row| row.0).collect::<Vec<_>>());
    }

    #[test]
    fn a_list_reads_back_as_text_and_as_json(
        list in vec("https://[a-z]{1,6}\\.test/[a-zé]{0,8}(\\?x=1,2|;v=2)?", 1..12),
        as_json in any::<bool>(),
        name in select(vec!["a.csv", "-"]),
        saving in saving(),
    ) {
        let line = |url: &String| match as_json {
            true => serde_json::json!({ "id": 1, "url": url }).to_string(),
            false => url.clone(),
        };
        let text = list.iter().map(line).collect::<Vec<_>>().join("\n");
        prop_assert_eq!(urls(lines(name, save(&text, saving))), list);
    }

    #[test]
    fn junk_between_rows_hides_none_of_them(junk in vec("[a-z\",; ]{0,8}", 1..12)) {
        let rows = junk.iter().map(|junk| format!("{junk}\n1,https://a.test/\n"));
        let read = lines("a.csv", format!("id,url\n{}", rows.collect::<String>()));
        prop_assert_eq!(read.iter().filter(|line| line.entry.is_ok()).count(), junk.len());
    }

    #[test]
    fn any_bytes_give_ordered_lines_or_an_error(
        pieces in vec(prop_oneof![
            vec(any::<u8>(), 0..6),
            "https://a\\.test/|url|sep=|\\{\"url\":|é|[\n\r\t,;\"#@:\\[ ]".prop_map(String::into_bytes),
        ], 0..60),
        max_line_bytes in 0..200usize,
        url_column in select(vec![None, Some("2".to_owned())]),
    ) {
        let options = Options { max_line_bytes, url_column, ..Options::default() };
        if let Ok((lines, _)) = try_read("a.csv", &pieces.concat(), &options) {
            prop_assert!(lines.is_sorted_by(|a, b| a.number < b.number));
        }
    }

    #[test]
    fn any_json_member_gives_one_line_and_the_same_url(
        name in select(vec!["id", "ids", "method", "params", "headers", "body", "body_base64", "job_defaults"]),
        value in vec(r#"[\[\]{}:,]|"(provider|params|a|é|\\n|\\ud800)"|null|1e999|-0"#, 0..12),
    ) {
        let read = lines("-", format!(r#"{{"url":"https://a.test/","{name}":{}}}"#, value.concat()));
        prop_assert_eq!(read.len(), 1);
        prop_assert!(read[0].entry.iter().all(|entry| entry.url == "https://a.test/"));
    }

    #[test]
    fn a_cell_in_any_linked_range_gets_the_target_of_one_that_covers_it(
        ranges in vec((1..9u32, 0..4u32, 0..3usize, 0..3usize), 1..6),
    ) {
        let ranges: Vec<_> = (ranges.into_iter())
            .map(|(top, height, a, b)| (top..=top + height, a.min(b)..=a.max(b)))
            .collect();
        let letter = |column: &usize| ["A", "B", "C"][*column];
        let names = ranges.iter().map(|(rows, columns)| {
            let (left, right) = (letter(columns.start()), letter(columns.end()));
            format!("{left}{}:{right}{}", rows.start(), rows.end())
        });
        let bytes = limits::linked_sheet(12, &names.collect::<Vec<_>>());
        let options = Options { url_column: Some("B".into()), ..Options::default() };
        let (read, _) = try_read("-", &bytes, &options).unwrap();
        prop_assert_eq!(read.len(), 12);
        for line in read {
            let row = line.number as u32;
            let covering = (0..).zip(&ranges).filter(|(_, it)| it.0.contains(&row) && it.1.contains(&1));
            let targets: Vec<_> = covering.map(|(at, _)| format!("https://a.test/{at}")).collect();
            prop_assert!(line.entry.map_or(targets.is_empty(), |it| targets.contains(&it.url)));
        }
    }

    #[test]
    fn any_sheet_gives_lines_or_an_error(
        pieces in vec(select(vec![
            "<row>", "<row r=\"4294967295\">", "<row r=\"0\">", "</row>", "<c>", "<c t=\"s\">", "</c>",
            "<c r=\"XFD1\" t=\"str\">", "<c r=\"ZZZZZZZZ99999999999\">", "<c s=\"9\" t=\"d\">",
            "<v>0</v>", "<v>7</v>", "<v>https://a.test/</v>", "<is><t>&#x0;</t></is>", "<", "&",
            "<f t=\"shared\" si=\"0\" ref=\"B2:A1\">A1</f>", "<f t=\"shared\" si=\"0\"/>",
        ]), 0..20),
    ) {
        let bytes = limits::archive(&pieces.concat(), "", "<si><t>https://a.test/</t></si>", "");
        if let Ok((lines, _)) = try_read("-", &bytes, &Options::default()) {
            let mut entries = lines.into_iter().filter_map(|line| line.entry.ok());
            prop_assert!(entries.all(|entry| entry.url == "https://a.test/"));
        }
    }

    #[test]
    fn a_damaged_workbook_never_gives_another_url(at in any::<Index>(), byte in any::<u8>()) {
        static INTACT: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(|| {
            workbooks::workbook(&[("A", &[&["url"], &["https://a.test/"]])])
        });
        let mut bytes = INTACT.clone();
        *at.get_mut(&mut bytes) = byte;
        if let Ok((lines, _)) = try_read("-", &bytes, &Options::default()) {
            let mut entries = lines.into_iter().filter_map(|line| line.entry.ok());
            prop_assert!(entries.all(|entry| entry.url == "https://a.test/"));
        }
    }
}

use rust_xlsxwriter::{Formula, Url, Workbook};

use super::*;

pub(super) fn workbook(sheets: &[(&str, &[&[&str]])]) -> Vec<u8> {
    let mut workbook = Workbook::new();
    for (name, rows) in sheets {
        let sheet = workbook.add_worksheet().set_name(*name).unwrap();
        for (row, cells) in (0..).zip(*rows) {
            sheet.write_row(row, 1, cells.iter().copied()).unwrap();
        }
    }
    workbook.save_to_buffer().unwrap()
}

#[test]
fn the_sheet_of_urls_is_found_and_the_others_are_named() {
    let bytes = workbook(&[
        ("Empty", &[]),
        ("Cover", &[&["Made by"], &["https://us.test/"]]),
        ("May", &[&["Shops"], &[], &["ID", "Link"], &["a", "https://a.test/?x=1,2"], &[], &["b"]]),
    ]);
    assert_reads("-", &bytes, &["4 [a] https://a.test/?x=1,2", "6 [b] !NoUrl"]);
    assert!(
        notes("-", &bytes)[0]
            .starts_with(r#"read only sheet "May"; to fetch the URLs in ["Cover"]"#)
    );
}

#[test]
fn links_and_formulas_give_their_targets() {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet.write_row(0, 0, ["id", "Product"]).unwrap();
    sheet.write_column(1, 0, [1, 2, 3]).unwrap();
    sheet.write(1, 1, Url::new("https://a.test/1#top").set_text("Hat")).unwrap();
    sheet.write(2, 1, Formula::new(r#"HYPERLINK("https://a.test/2","Cap")"#)).unwrap();
    let computed = Formula::new(r#"HYPERLINK("https://a.test/"&A4)"#);
    sheet.write(3, 1, computed.set_result("https://a.test/3")).unwrap();
    let labelled = Formula::new(r#"HYPERLINK("https://a.test/"&A5,"a.test")"#);
    sheet.write(4, 1, labelled.set_result("a.test")).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("misnamed.csv");
    workbook.save(&path).unwrap();

    let mut lines = Vec::new();
    read(&Source::File(path), &Options::default(), |line| {
        lines.push(line);
        ControlFlow::Continue(())
    })
    .unwrap();
    let expected = [
        "2 [1] https://a.test/1#top",
        "3 [2] https://a.test/2",
        "4 [3] https://a.test/3",
        "5 !NotAUrl",
    ];
    assert_eq!(summary(&lines), expected);
}

#[test]
fn a_workbook_without_urls_is_refused() {
    assert!(error("-", workbook(&[("A", &[])])).contains("no URLs"));
    assert!(error("-", workbook(&[("A", &[&["name"], &["Hat"]])])).contains("--url-column"));
}

use super::*;

const NAMESPACE: &str = "http://www.sitemaps.org/schemas/sitemap/0.9";
const PAGE: &str = "<url><loc>https://a.test/é</loc></url>";

fn urlset(entries: &str) -> String {
    format!("<urlset xmlns=\"{NAMESPACE}\">{entries}</urlset>")
}

/// What a site's answer gives: its rows, and then any error.
fn fetched(body: impl AsRef<[u8]>) -> (Vec<String>, Option<String>) {
    let mut lines = Vec::new();
    let read = read_sitemap(body.as_ref(), "https://a.test/maps/top.xml", |line| {
        lines.push(line);
        ControlFlow::Continue(())
    });
    (summary(&lines), read.err().map(|error| error.to_string()))
}

#[test]
fn only_an_entrys_own_loc_is_a_page() {
    let entry = r#"<url>
        <image:loc>https://i.test/stray.jpg</image:loc>
        <image:image><image:loc>https://i.test/1.jpg</image:loc></image:image>
        <image xmlns="http://www.google.com/schemas/sitemap-image/1.1"><loc>https://i.test/2</loc></image>
        <video:video><video:content_loc>https://v.test/1.mp4</video:content_loc></video:video>
        <news:news><news:title>Caf&eacute; & more</news:title></news:news>
        <xhtml:link rel="alternate" hreflang="de" href="https://a.test/de"/>
        <!-- <loc>https://a.test/old</loc> -->
        <loc>
            https://a.test/1
        </loc>
        <lastmod> 2026-05-01 </lastmod>
    </url>"#;
    let read = lines("-", urlset(&format!("\n{entry}\n{PAGE}")));
    assert_eq!(summary(&read), ["2 https://a.test/1", "15 https://a.test/é"]);
    assert_eq!(read[0].columns, [("lastmod".to_owned(), "2026-05-01".to_owned())]);
}

#[test]
fn an_index_names_sitemaps_under_any_prefix() {
    let index = format!(
        "<sm:sitemapindex xmlns:sm=\"{NAMESPACE}\"><sm:sitemap>\
         <sm:loc>https://a.test/1.xml.gz</sm:loc></sm:sitemap></sm:sitemapindex>"
    );
    assert_reads("-", index, &["1 sitemap https://a.test/1.xml.gz"]);
}

#[test]
fn a_url_is_unescaped_once() {
    for (written, url) in [
        ("https://a.test/?a=1&amp;b=&#233;&#x41;", "https://a.test/?a=1&b=éA"),
        ("<![CDATA[https://a.test/?a=1&b=2]]>", "https://a.test/?a=1&b=2"),
        ("https://a.test/?a=1&b=2&c=3;d", "https://a.test/?a=1&b=2&c=3;d"),
        ("https://a.test/?a=&amp;lt;", "https://a.test/?a=&lt;"),
        ("about.us", "!Relative"),
        ("", "!NoUrl"),
    ] {
        let text = urlset(&format!("<url><loc>{written}</loc></url>"));
        assert_reads("-", text, &[&format!("1 {url}")]);
    }
}

#[test]
fn no_entity_is_expanded() {
    let doctype = r#"<!DOCTYPE urlset [<!ENTITY a "xx"><!ENTITY b "&a;&a;">]>"#;
    let text = urlset(&format!("<url><loc>https://a.test/&b;</loc></url>{PAGE}"));
    assert_reads("-", format!("{doctype}{text}"), &["1 !Entity", "1 https://a.test/é"]);
}

#[test]
fn what_a_server_prints_around_a_sitemap_is_skipped() {
    for (before, after) in [
        ("\u{feff}\u{feff} <?xml version=\"1.0\"?><?xml-stylesheet href=\"a.xsl\"?>", ""),
        ("<br /><b>Warning</b>: x < 1 in <b>a.php</b><?xml version=\"1.0\"?>", "<br></p><"),
        ("Notice: undefined index", "<!-- cached --><script>if (a<b) {}</script>"),
        ("<!-- a <urlset> follows -->", "\0\0"),
    ] {
        assert_reads("-", format!("{before}{}{after}", urlset(PAGE)), &["1 https://a.test/é"]);
    }
    assert_eq!(lines("-", format!("<?xml version=\"1.0\"?>{}", urlset(PAGE)).repeat(2)).len(), 2);
    assert_reads("-", "url,note\nhttps://a.test/,<urlset>", &["2 https://a.test/"]);
}

#[test]
fn a_sitemap_may_be_packed_twice_and_in_any_encoding() {
    let declared = |name| format!("<?xml version=\"1.0\" encoding=\"{name}\"?>{}", urlset(PAGE));
    let latin = encoding_rs::WINDOWS_1252.encode(&declared("ISO-8859-1")).0.into_owned();
    let marked = format!("\u{feff}{}", declared("UTF-16"));
    let wide = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [latin, wide, declared("utf-16").into_bytes(), gzip(gzip(declared("UTF-8")))] {
        assert_reads("-", bytes, &["1 https://a.test/é"]);
    }
}

#[test]
fn a_cut_sitemap_gives_its_whole_entries_and_an_error() {
    let (read, error) = fetched(format!("<urlset>{PAGE}\n<url><loc>https://a.test/lo"));
    assert_eq!(read, ["1 https://a.test/é"]);
    assert!(error.unwrap().contains("line 2: it is cut short"));
}

#[test]
fn the_protocols_limits_hold() {
    assert_eq!(fetched(urlset(&PAGE.repeat(50_000))).1, None);
    for over in [urlset(&PAGE.repeat(50_001)), "https://a.test/\n".repeat(50_001)] {
        let (read, error) = fetched(over);
        assert!(read.len() == 50_000 && error.unwrap().contains("50,000 URLs"));
    }
    let padding = gzip(" ".repeat(1 << 20)).repeat(51);
    assert!(error("-", [gzip("<urlset>"), padding].concat()).contains("50 MiB"));
    assert!(error("-", urlset(&"<a>".repeat(100))).contains("nested too deep"));
}

#[test]
fn a_site_can_name_urls_and_nothing_else() {
    let request = r#"{"url":"https://a.test/","method":"DELETE"}"#;
    let (read, error) = fetched(format!("# ours\r\nhttps://a.test/1,2\r\n{request}"));
    assert_eq!((read, error), (vec!["2 https://a.test/1,2".into(), "3 !NotAUrl".into()], None));
    for body in [request, "<!doctype html>\n<p>No such page</p>"] {
        assert!(fetched(body).1.unwrap().contains("not a sitemap"));
    }
}

/// Asserts what a site's answer gives, with no error. Its URLs are shown without their origin.
#[track_caller]
fn assert_gives(body: impl AsRef<[u8]>, expected: &[&str]) {
    let (read, error) = fetched(body);
    let short = |row: &String| row.split_once(' ').unwrap().1.replace("https://a.test", "");
    assert_eq!(read.iter().map(short).collect::<Vec<_>>(), expected);
    assert_eq!(error, None);
}

#[test]
fn a_relative_link_starts_from_the_sitemaps_own_url() {
    for (link, url) in [
        ("/p/1", "/p/1"),
        ("about.us", "/maps/about.us"),
        ("../p?to=http://b.test/", "/p?to=http://b.test/"),
        ("//b.test/1", "https://b.test/1"),
        ("a.test/1", "/1"),
        ("www.a.test/1", "https://www.a.test/1"),
        ("mailto:me@a.test", "!NotAUrl"),
        ("https:/a.test/1", "!NotAUrl"),
    ] {
        assert_gives(urlset(&format!("<url><loc>{link}</loc></url>")), &[url]);
    }
    assert_gives("/1\n/2\nsome words", &["/1", "/2", "!NotAUrl"]);
}

#[test]
fn a_feed_gives_each_items_own_page() {
    let rss = r#"<rss><channel><link>/</link><image><url>/i.png</url><link>/</link></image>
        <item><guid>https://a.test/?p=1</guid><atom:link href="/self"/><link>/1</link></item>
        <item><title>A <b>deal</title><guid>https://a.test/2</guid><enclosure url="/2.mp3"/></item>
        <item><g:id>3</g:id><g:link>/3</g:link></item></channel></rss>"#;
    let atom = r#"<feed><link href="/"/>
        <entry><link rel="edit" href="/edit"/><link href="/1"/><link href="/other"/></entry>
        <entry><source><link href="/"/></source><link rel="alternate" href="/&#50;"/></entry>
        <entry><id>https://a.test/3</id><updated>2026-05-01</updated></entry></feed>"#;
    let rdf = "<rdf:RDF><channel><link>/</link></channel><item><link>/1</link></item>
        <item><link>/2</link></item><item><link>/3</link></item></rdf:RDF>";
    for feed in [rss, atom, rdf] {
        assert_gives(feed, &["/1", "/2", "/3"]);
    }
    assert_eq!(lines("-", atom)[2].columns, [("lastmod".to_owned(), "2026-05-01".to_owned())]);
    let page = "<html><svg><rdf:RDF></rdf:RDF></svg>Back soon</html>";
    assert!(fetched(page).1.unwrap().contains("not a sitemap"));
}

#[test]
fn a_robots_txt_gives_the_sitemaps_that_it_names() {
    let robots = "# ours\r\nUser-agent: *\r\nDisallow: /sitemap\r\n SITEMAP:/1.xml # new\r\n\
                  #Sitemap: /old.xml\r\nSitemap :\r\nhttps://a.test/sitemap2.xml";
    assert_gives(robots, &["sitemap /1.xml", "sitemap /sitemap2.xml"]);
    assert_reads("-", "Sitemap: https://a.test/1", &["1 sitemap https://a.test/1"]);
    assert!(fetched("User-agent: *\nAllow: /").1.unwrap().contains("names no sitemap"));
}

#[test]
fn sloppy_markup_loses_no_entry() {
    for entries in [
        "<url><loc>/1</loc><lastmod>1</lastmod><loc>/2</loc></url>",
        "<url>/1</url><url>\n https://a.test/2 </url>",
        "<url><loc>/1</loc><url><loc>/2</loc>",
        "<url><loc>/1<lastmod>1</lastmod></url><url><loc>/2</url>",
        "<url><loc>/1</loc></url></url></p><br><url><LOC>/2</loc></url>",
        "<url><loc><url>/1</url></loc></url><urls><url><loc>/2</loc></url></urls>",
        "<loc>/1</loc><loc>/2</loc>",
    ] {
        assert_gives(urlset(entries), &["/1", "/2"]);
        for entries in [entries, &entries.replace("url>", "sitemap>")] {
            let index = format!("<sitemapindex>{entries}</sitemapindex>");
            assert_gives(index, &["sitemap /1", "sitemap /2"]);
        }
    }
}

#[test]
fn a_page_that_is_named_as_a_sitemap_is_one() {
    let links = "/sitemap-2.xml\n/Sitemaps/2.xml.gz?v=1\n/sitemap.html\n/stock.xml";
    let read =
        ["sitemap /sitemap-2.xml", "sitemap /Sitemaps/2.xml.gz?v=1", "/sitemap.html", "/stock.xml"];
    assert_gives(links, &read);
}

#[test]
fn a_whole_sitemap_needs_no_sound_end_to_its_gzip() {
    let packed = gzip(urlset(PAGE));
    let data = &packed[..packed.len() - 8];
    for ending in [&b""[..], &[0; 8], &[&packed[data.len()..], b"\n<!-- cached -->"].concat()] {
        assert_gives([data, ending].concat(), &["/é"]);
    }
    let entries: String = (0..200).map(|n| format!("<url><loc>/{n}</loc></url>")).collect();
    let packed = gzip(urlset(&entries));
    let (read, error) = fetched(&packed[..packed.len() / 2]);
    assert!(read.len() > 10 && error.unwrap().contains("cut short"), "{read:?}");
}

//! The made-up content of a target page.

use xxhash_rust::xxh3::xxh3_64;

use crate::Junk;

/// Text that every real page has, and no junk.
pub const PAGE_TEXT: &str = "stand-in";

/// The HTML that the sandbox serves for `url`, under every seed and every scenario but the shops.
pub fn page(url: &str) -> String {
    let (title, url) = (title(url), escape(url));
    format!(
        "<!doctype html>\n<html lang=\"en\">\n\
         <head><meta charset=\"utf-8\"><title>{title}</title></head>\n\
         <body><h1>{title}</h1><p>The sandbox's {PAGE_TEXT} for <code>{url}</code>.</p></body>\n\
         </html>\n"
    )
}

impl Junk {
    pub(crate) fn html(self) -> &'static str {
        match self {
            Self::Shell => {
                "<!doctype html>\n<html lang=\"en\">\n<head><title>Shop</title></head>\n\
                 <body><div id=\"root\"></div><script src=\"/app.js\"></script></body>\n</html>\n"
            }
            Self::Wall => {
                "<!doctype html>\n<html lang=\"en\">\n<head><title>Shop</title></head>\n\
                 <body><p>We cannot show this page to your network. Please come back later.</p>\
                 </body>\n</html>\n"
            }
            Self::Captcha => {
                "<!doctype html>\n<html lang=\"en\">\n<head><title>Just a moment...</title></head>\n\
                 <body><p>Verify that you are human.</p>\
                 <script>window._cf_chl_opt = {};</script></body>\n</html>\n"
            }
        }
    }
}

pub(crate) fn title(url: &str) -> String {
    format!("Page {:016x}", xxh3_64(url.as_bytes()))
}

pub(crate) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            '\'' => escaped.push_str("&#39;"),
            other => escaped.push(other),
        }
    }
    escaped
}

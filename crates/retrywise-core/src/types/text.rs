//! Cleans up text files as editors and browsers save them.

/// The text with no byte order mark, and with the line ends and spaces that TOML takes. Text
/// copied from a web page has no-break spaces, which mean nothing else in any setting.
pub(crate) fn tidy(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    text.replace('\r', "\n").replace(['\u{a0}', '\u{202f}'], " ")
}

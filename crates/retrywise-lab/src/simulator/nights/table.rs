//! A table beside the truth, and the count of what it cost and got wrong.

use super::History;

/// Sums over all the nights.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) credits: u64,
    pub(super) rows: u64,
    pub(super) wrong_rows: u64,
}

pub(super) struct Table<'a> {
    history: &'a History,
    rows: Vec<Row>,
    wrong_rows: u64,
    pub(super) totals: Totals,
}

/// The version that the table has of a page, and the one that its site has.
#[derive(Clone, Copy, Default)]
struct Row {
    held: u32,
    live: u32,
}

impl<'a> Table<'a> {
    /// As it is after the first fetch.
    pub(super) fn new(history: &'a History) -> Self {
        let mut table =
            Self { history, rows: Vec::new(), wrong_rows: 0, totals: Totals::default() };
        table.begin_night(0);
        table
    }

    /// How many of the history's pages have joined it.
    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    /// Lets the sites change. New pages join for nothing, since they cost every policy the same.
    pub(super) fn begin_night(&mut self, night: u32) {
        let pages = self.history.pages.partition_point(|page| page.first_night <= night);
        self.rows.resize(pages, Row::default());
        for change in &self.history.changes[night as usize] {
            let row = &mut self.rows[change.page];
            self.wrong_rows -= u64::from(row.held != row.live);
            row.live = change.version;
            self.wrong_rows += u64::from(row.held != row.live);
        }
    }

    /// Buys a page again, and returns whether it had changed.
    pub(super) fn fetch(&mut self, page: usize) -> bool {
        let row = &mut self.rows[page];
        let has_changed = std::mem::replace(&mut row.held, row.live) != row.live;
        self.wrong_rows -= u64::from(has_changed);
        self.totals.credits += self.history.pages[page].credits;
        has_changed
    }

    pub(super) fn end_night(&mut self) {
        self.totals.rows += self.rows.len() as u64;
        self.totals.wrong_rows += self.wrong_rows;
    }
}

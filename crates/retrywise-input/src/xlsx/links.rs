//! Finds the web page that a cell links to.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::rc::Rc;

use calamine::{Dimensions, Hyperlink};

use crate::address;
use crate::delimited::MAX_COLUMNS;

/// A sheet's links, for a reader that goes down its rows.
pub(super) struct Links {
    by_cell: HashMap<(u32, u32), String>,
    /// Links over several cells that start further down, the next one last.
    ahead: Vec<RangeLink>,
    /// For each column, the link that reaches furthest down of those that have started.
    by_column: Vec<Option<Rc<RangeLink>>>,
}

struct RangeLink {
    range: Dimensions,
    target: String,
}

impl Links {
    pub(super) fn new(links: Vec<Hyperlink>) -> Self {
        let (mut by_cell, mut ahead) = (HashMap::new(), Vec::new());
        for Hyperlink { range, target, location, .. } in links {
            let Some(mut target) = target.filter(|target| address::has_scheme(target)) else {
                continue;
            };
            target.extend(location.map(|fragment| format!("#{fragment}")));
            if range.start == range.end {
                by_cell.insert(range.start, target);
            } else {
                ahead.push(RangeLink { range, target });
            }
        }
        ahead.reverse();
        ahead.sort_by_key(|link| Reverse(link.range.start.0));
        Self { by_cell, ahead, by_column: Vec::new() }
    }

    pub(super) fn target(&mut self, (row, column): (u32, u32)) -> Option<String> {
        while let Some(link) = self.ahead.pop_if(|link| link.range.start.0 <= row) {
            self.start(Rc::new(link));
        }
        let of_range = || {
            let link = self.by_column.get(column as usize)?.as_ref()?;
            link.range.contains(row, column).then_some(&link.target)
        };
        self.by_cell.get(&(row, column)).or_else(of_range).cloned()
    }

    fn start(&mut self, link: Rc<RangeLink>) {
        let Dimensions { start: (_, left), end: (bottom, right) } = link.range;
        let width = MAX_COLUMNS.min(right as usize + 1);
        self.by_column.resize(width.max(self.by_column.len()), None);
        for column in self.by_column[..width].iter_mut().skip(left as usize) {
            if column.as_ref().is_none_or(|other| other.range.end.0 < bottom) {
                *column = Some(Rc::clone(&link));
            }
        }
    }
}

//! Pages that a refresh finds missing. A host that seems to lose all its pages is more likely
//! broken, so each old page stays until its host gives a good page, or the scheduler trusts the
//! host at the run's end.

use std::collections::HashMap;

use super::Run;
use crate::error::Error;
use crate::store;

#[derive(Default)]
pub(super) struct Missing {
    /// The unconfirmed missing pages, by host: each request, and the try that found it missing.
    in_doubt: HashMap<String, Vec<(i64, i64)>>,
    gone: Vec<i64>,
}

impl Missing {
    pub(super) fn add(&mut self, host: &str, request: i64, try_id: i64) {
        self.in_doubt.entry(host.to_owned()).or_default().push((request, try_id));
    }

    /// Confirms the host's pages that were found missing before this try, which brought a good
    /// page.
    pub(super) fn confirm_before(&mut self, host: &str, try_id: i64) {
        if let Some(in_doubt) = self.in_doubt.get_mut(host) {
            let earlier = in_doubt.extract_if(.., |&mut (_, own)| own < try_id);
            self.gone.extend(earlier.map(|(request, _)| request));
        }
    }
}

impl Run {
    /// Confirms or dismisses every page still in doubt. Call this when nothing is being fetched.
    pub(super) fn settle_missing_pages(&mut self) -> Result<(), Error> {
        for (host, in_doubt) in self.missing.in_doubt.drain() {
            let requests: Vec<_> = in_doubt.into_iter().map(|(request, _)| request).collect();
            if self.scheduler.vouches_for(&host) {
                self.missing.gone.extend(requests);
            } else {
                self.findings.refreshed.failed += requests.len() as u64;
                self.caller.queue_rows(requests);
            }
        }
        self.commit(false)?;
        self.withdraw_missing_pages()
    }

    /// Withdraws the pages confirmed as missing. Their requests' endings must already be committed.
    pub(super) fn withdraw_missing_pages(&mut self) -> Result<(), Error> {
        let gone = std::mem::take(&mut self.missing.gone);
        if !gone.is_empty() {
            store::withdraw(&self.writer.db, self.folder.path(), &gone)?;
            self.findings.refreshed.missing += gone.len() as u64;
            self.caller.queue_rows(gone);
        }
        Ok(())
    }
}

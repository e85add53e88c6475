//! A row of `pages`: a body that the job has, or has had.

use std::path::Path;
use std::{fs, io};

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use retrywise_core::{Fields, Links, Outcome, Request, Rules, Validators, Verdict};
use rusqlite::{Connection, params};

use super::Setup;
use super::json::{self, Json};
use crate::error::Error;
use crate::files;

const SELECT: &str = "SELECT * FROM pages";

/// A row of `pages`. The fields are the table's columns, except `unseated`.
#[derive(Clone, Debug, Default)]
pub(crate) struct PageRow {
    pub(crate) id: i64,
    pub(crate) request: i64,
    pub(crate) try_id: Option<i64>,
    pub(crate) route: Option<i64>,
    pub(crate) at: i64,
    pub(crate) status: Option<u16>,
    pub(crate) code: Option<String>,
    pub(crate) is_unusable: bool,
    pub(crate) variant: Option<String>,
    pub(crate) fell_back: bool,
    pub(crate) file: String,
    pub(crate) checksum: Option<i64>,
    pub(crate) size: Option<u64>,
    pub(crate) content_type: Option<String>,
    pub(crate) final_url: Option<String>,
    pub(crate) validators: Validators,
    pub(crate) fields: Option<Fields>,
    pub(crate) read_with: Option<i64>,
}

impl PageRow {
    pub(super) fn get(db: &Connection, id: i64) -> rusqlite::Result<Self> {
        db.prepare_cached("SELECT * FROM pages WHERE id = ?")?.query_row([id], Self::from_row)
    }

    /// A request's bodies that are on disk, the newest first.
    pub(super) fn on_disk(db: &Connection, request: i64) -> rusqlite::Result<Vec<Self>> {
        let select = format!("{SELECT} WHERE request = ? AND file IS NOT NULL ORDER BY id DESC");
        db.prepare_cached(&select)?.query_map([request], Self::from_row)?.collect()
    }

    /// Calls `each` with every request's current good page that meets an SQL condition.
    pub(super) fn each_current(
        db: &Connection,
        condition: &str,
        mut each: impl FnMut(Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut select = db.prepare(&format!(
            "{SELECT} WHERE id = (SELECT page FROM requests WHERE requests.id = request)
                 AND id NOT IN (SELECT page FROM stranded) AND {condition}"
        ))?;
        select.query_map([], Self::from_row)?.try_for_each(|page| each(page?))
    }

    pub(super) fn from_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            request: row.get(1)?,
            try_id: row.get(2)?,
            route: row.get(3)?,
            at: row.get(4)?,
            status: row.get(5)?,
            code: row.get(6)?,
            is_unusable: row.get(7)?,
            variant: row.get(8)?,
            fell_back: row.get(9)?,
            file: row.get::<_, Option<String>>(10)?.unwrap_or_default(),
            checksum: row.get(11)?,
            size: row.get(12)?,
            content_type: row.get(13)?,
            final_url: row.get(14)?,
            validators: Validators { etag: row.get(15)?, last_modified: row.get(16)? },
            fields: json::optional(row, 18)?,
            read_with: row.get(19)?,
        })
    }

    pub(super) fn insert(&self, db: &Connection) -> rusqlite::Result<()> {
        let insert = "INSERT INTO pages
                      VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?)";
        let values = params![
            self.id,
            self.request,
            self.try_id,
            self.route,
            self.at,
            self.status,
            self.code,
            self.is_unusable,
            self.variant,
            self.fell_back,
            self.file,
            self.checksum,
            self.size,
            self.content_type,
            self.final_url,
            self.validators.etag,
            self.validators.last_modified,
            self.fields.as_ref().map(Json),
            self.read_with,
        ];
        db.prepare_cached(insert)?.execute(values).map(drop)
    }

    pub(super) fn update_fields(&self, db: &Connection) -> rusqlite::Result<()> {
        let mut update =
            db.prepare_cached("UPDATE pages SET fields = ?, read_with = ? WHERE id = ?")?;
        update.execute(params![self.fields.as_ref().map(Json), self.read_with, self.id]).map(drop)
    }

    /// The file's size, if the file is as it was saved. A page of format 1 has no stored size, so
    /// its checksum is compared instead.
    pub(super) fn size_if_intact(&self, folder: &Path) -> io::Result<Option<u64>> {
        let path = folder.join(&self.file);
        let size = fs::metadata(&path)?.len();
        let is_intact = match self.size {
            Some(saved) => size == saved,
            None => Some(files::checksum(&path)?) == self.checksum,
        };
        Ok(is_intact.then_some(size))
    }

    /// Whether the file is gone or has changed its size. A file that is merely unreadable is not
    /// lost.
    pub(super) fn is_lost(&self, folder: &Path) -> bool {
        let is_gone = |error: io::Error| error.kind() == io::ErrorKind::NotFound;
        self.size_if_intact(folder).map_or_else(is_gone, |size| size.is_none())
    }

    /// The present checks' verdict on this body, and whether its file is whole. None if the file is
    /// gone, as when the user's pipeline has taken it, or if no check could ever pass this answer.
    pub(super) fn judge(
        &self,
        folder: &Path,
        rules: &Rules,
        request: &Request,
    ) -> Result<Option<(Verdict, bool)>, Error> {
        if self.is_unusable || !matches!(self.status, Some(200..300)) {
            return Ok(None);
        }
        self.with_its_answer(folder, |answer, is_whole| {
            (rules.check_again(request, answer, self.code.as_deref()), is_whole)
        })
    }

    /// Reads the fields again with the present definitions, unless the file is gone or altered.
    pub(super) fn read_again(&mut self, setup: &Setup, request: &Request) -> Result<(), Error> {
        if self.read_with == setup.fields_digest || self.file.is_empty() {
            return Ok(());
        }
        let read = self.with_its_answer(&setup.folder, |answer, is_whole| {
            is_whole.then(|| setup.rules.read_fields(request, answer))
        })?;
        if let Some(fields) = read.flatten() {
            self.fields = fields.map(|fields| setup.client.redact_fields(fields));
            self.read_with = setup.fields_digest;
        }
        Ok(())
    }

    /// The page's links by the present selectors, unless the file is gone or altered.
    pub(super) fn links(&self, setup: &Setup, request: &Request) -> Result<Option<Links>, Error> {
        let read = self.with_its_answer(&setup.folder, |answer, is_whole| {
            is_whole.then(|| setup.rules.read_links(request, answer).unwrap_or_default())
        })?;
        Ok(read.flatten())
    }

    /// Calls `read` with the answer in the file, and whether the file is whole. None if it is gone.
    fn with_its_answer<T>(
        &self,
        folder: &Path,
        read: impl FnOnce(Outcome<'_>, bool) -> T,
    ) -> Result<Option<T>, Error> {
        let path = folder.join(&self.file);
        let body = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|cause| Error::Unreadable { path, cause })?,
        };
        let label =
            self.content_type.as_deref().and_then(|label| HeaderValue::try_from(label).ok());
        let headers = HeaderMap::from_iter(label.map(|label| (CONTENT_TYPE, label)));
        let answer = Outcome::answer(self.status.unwrap_or(200), &headers, &body)
            .redirected_to(self.final_url.as_deref());
        Ok(Some(read(answer, self.checksum == Some(files::checksum_of(&body)))))
    }
}

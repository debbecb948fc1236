//! Reads the campaign for a request, and turns a page or a failure into its answer.

use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Response};
use store::{Reader, Status};

use super::cached::Cached;
use super::page::{Block, Page};
use super::query::Query;
use super::{Failure, HalfFigures, Recording, Target};

pub struct Site {
    /// A real path.
    pub dir: PathBuf,
    pub target: Box<dyn Target>,
    pub recording: Cached<Arc<Recording>>,
    status: Cached<Status>,
    /// The page, and its policy.
    coverage: Cached<(Bytes, HeaderValue)>,
}

impl Site {
    pub fn new(dir: &Path, target: Box<dyn Target>) -> io::Result<Self> {
        Ok(Self {
            dir: dir.canonicalize()?,
            target,
            recording: Cached::new(|_| Duration::MAX),
            // Counting programs is the one cost of a live page that grows with the corpus. It
            // gets a hundredth of the time.
            status: Cached::new(|cost| (cost * 100).min(Duration::from_secs(30))),
            coverage: Cached::new(|cost| cost * 20),
        })
    }

    pub fn coverage(visit: &Visit<'_>) -> Result<Response, Failure> {
        let site = visit.site;
        let made = site.coverage.get(|| -> Result<_, Failure> {
            let mut page = Vec::new();
            let policy = site
                .target
                .coverage(visit.reader)?
                .write_page(&mut page, true)?;
            Ok((page.into(), policy.try_into()?))
        });
        match made {
            Ok((page, policy)) => {
                Ok(([(header::CONTENT_SECURITY_POLICY, policy)], Html(page)).into_response())
            }
            Err(failure) => visit.show(Err(failure)),
        }
    }
}

/// A request, before the campaign has been read for it.
pub struct Asked {
    site: Arc<Site>,
    uri: Uri,
}

impl FromRequestParts<Arc<Site>> for Asked {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Self, Infallible> {
        let (site, uri) = (site.clone(), parts.uri.clone());
        Ok(Self { site, uri })
    }
}

impl Asked {
    /// `answer` runs on a thread that may block.
    pub async fn answer(
        self,
        answer: impl FnOnce(&Visit<'_>) -> Result<Response, Failure> + Send + 'static,
    ) -> Response {
        let work = tokio::task::spawn_blocking(move || {
            let reader = &Reader::open(&self.site.dir)?;
            answer(&Visit {
                site: &self.site,
                reader,
                status: &self.site.status.get(|| reader.status())?,
                path: self.uri.path(),
                query: &Query::parse(self.uri.query().unwrap_or_default()),
            })
        });
        let answered = work.await.unwrap_or_else(|panic| Err(panic.into()));
        answered.unwrap_or_else(|failure| {
            (StatusCode::INTERNAL_SERVER_ERROR, format!("{failure}\n")).into_response()
        })
    }

    /// `make` gives `None` if there is no such page.
    pub async fn page(
        self,
        make: impl FnOnce(&Visit<'_>) -> Result<Option<Page>, Failure> + Send + 'static,
    ) -> Response {
        self.answer(|visit| visit.show(make(visit))).await
    }
}

/// What one request has to work with.
pub struct Visit<'a> {
    pub site: &'a Site,
    pub reader: &'a Reader,
    pub status: &'a Status,
    pub query: &'a Query,
    path: &'a str,
}

impl Visit<'_> {
    pub fn half_figures(&self) -> HalfFigures {
        self.site.target.figures(&self.status.run)
    }

    pub fn is_env(&self) -> bool {
        self.status.mode == Some(store::Mode::Env)
    }

    pub fn show(&self, page: Result<Option<Page>, Failure>) -> Result<Response, Failure> {
        let (code, mut page) = match page {
            Ok(Some(page)) => (StatusCode::OK, page),
            Ok(None) => {
                let mut page = Page::new("Not found");
                page.note("The campaign has no such page.");
                (StatusCode::NOT_FOUND, page)
            }
            Err(failure) => {
                let mut page = Page::new("This page cannot be shown");
                page.add(Block::Warning(failure.to_string()));
                (StatusCode::INTERNAL_SERVER_ERROR, page)
            }
        };
        if let Some(damage) = self.reader.take_damage().first() {
            let text = format!("{damage}. `trapline corpus check` sets damaged entries aside.");
            page.blocks.insert(0, Block::Warning(text));
        }
        let name = self
            .site
            .dir
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        Ok((code, Html(page.render(&name, self.status, self.path)?)).into_response())
    }
}

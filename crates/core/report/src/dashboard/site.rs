//! Reads the campaign for a request, and turns a page or a failure into its answer.

use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use askama::Template;
use axum::body::Bytes;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Response};
use store::{Reader, Status};

use super::cached::Cached;
use super::corpus_index::CorpusIndex;
use super::header::Header;
use super::page::{Block, Page, Refresh};
use super::pages::outlook::Gap;
use super::query::Query;
use super::slow::Slow;
use super::{Change, Failure, HalfFigures, Recording, Target};

/// A browser asks this often, so after twice that it has been closed.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

pub struct Site {
    /// A real path.
    pub dir: PathBuf,
    pub target: Box<dyn Target>,
    pub recording: Cached<Arc<Recording>>,
    status: Cached<Status>,
    pub corpus: Slow<CorpusIndex>,
    /// The ids of the programs that hold some text, in order.
    pub corpus_matches: Slow<Vec<u64>>,
    pub gaps: Slow<Vec<Gap>>,
    pub changes: Slow<Vec<Change>>,
    /// The page, and its policy.
    coverage: Slow<(Bytes, HeaderValue)>,
    last_poll: Mutex<Option<Instant>>,
    is_finished: AtomicBool,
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
            corpus: Slow::new(20),
            corpus_matches: Slow::new(20),
            gaps: Slow::new(100),
            changes: Slow::new(100),
            coverage: Slow::new(20),
            last_poll: Mutex::default(),
            is_finished: AtomicBool::new(false),
        })
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished.load(Ordering::Relaxed)
    }

    /// Returns once the pages that are open have had the time to show the final figures.
    pub fn finish(&self) {
        self.is_finished.store(true, Ordering::Relaxed);
        let last_poll = *self
            .last_poll
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if last_poll.is_some_and(|it| it.elapsed() < 2 * POLL_INTERVAL) {
            std::thread::sleep(2 * POLL_INTERVAL);
        }
    }

    /// A page with only the header, which every open page asks for.
    pub fn state(visit: &Visit<'_>) -> Result<Page, Failure> {
        let last_poll = visit.site.last_poll.lock();
        *last_poll.unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
        Ok(visit.page("State", Refresh::Never))
    }

    fn status(&self, reader: &Reader) -> base::Result<Status> {
        self.status.forget_if(|it| it.live != reader.is_live());
        self.status.get(|| reader.status())
    }

    pub fn coverage(visit: &Visit<'_>) -> Result<Response, Failure> {
        let header = Header::of(visit).render()?;
        let made = visit.site.coverage.get(visit, "", move |site, reader| {
            let mut page = Vec::new();
            let policy = (site.target.coverage(reader)?).write_page(&mut page, Some(&header))?;
            Ok((page.into(), policy.try_into()?))
        });
        match made.latest.filter(|_| !made.is_coming) {
            Some(Ok(made)) => {
                let (page, policy) = (*made).clone();
                Ok(([(header::CONTENT_SECURITY_POLICY, policy)], Html(page)).into_response())
            }
            Some(Err(failure)) => visit.show(Err(failure.into())),
            None => {
                let mut page = visit.page("Coverage", Refresh::Reload);
                page.note("Loading… The report is being made, which takes a while for a kernel.");
                visit.show(Ok(Some(page)))
            }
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
                status: &self.site.status(reader)?,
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
    pub site: &'a Arc<Site>,
    pub reader: &'a Reader,
    pub status: &'a Status,
    pub query: &'a Query,
    pub path: &'a str,
}

impl Visit<'_> {
    pub fn page(&self, title: impl Into<String>, refresh: Refresh) -> Page {
        Page::new(title, self.query, refresh)
    }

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
                let mut page = self.page("Not found", Refresh::Never);
                page.note("The campaign has no such page.");
                (StatusCode::NOT_FOUND, page)
            }
            Err(failure) => {
                let mut page = self.page("This page cannot be shown", Refresh::Never);
                page.add(Block::Warning(failure.to_string()));
                (StatusCode::INTERNAL_SERVER_ERROR, page)
            }
        };
        if let Some(damage) = self.reader.take_damage().first() {
            let text = format!("{damage}. `trapline corpus check` sets damaged entries aside.");
            page.blocks.insert(0, Block::Warning(text));
        }
        Ok((code, Html(page.render(&Header::of(self))?)).into_response())
    }
}

//! From a request to its answer.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hyper::body::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};
use store::{Reader, Status};

use super::access::Ends;
use super::cached::Cached;
use super::page::{Block, Page};
use super::pages::{self, Visit, findings};
use super::query::Query;
use super::{Access, Failure, Recording, Target, metrics};

pub type Body = http_body_util::Full<Bytes>;

const HTML: &str = "text/html; charset=utf-8";
const TEXT: &str = "text/plain; charset=utf-8";
const SCRIPT: &str = include_str!("../../assets/live.js");

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src data:; base-uri 'none'; form-action 'self'";
const HEADERS: [(&str, &str); 5] = [
    ("cache-control", "no-store"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

const UNKNOWN_HOST: &str = "This dashboard does not answer to that host name.\n\
    Use localhost, or start it with --http-host NAME.\n";
const STRANGER: &str = "This dashboard is only for the user who started it, on its own machine.\n\
    Reach it through an ssh tunnel as that user, or start it with --http-share.\n";

pub struct Site {
    /// A real path.
    pub dir: PathBuf,
    pub target: Box<dyn Target>,
    pub recording: Cached<Arc<Recording>>,
    access: Access,
    status: Cached<Status>,
    /// The page, and its policy.
    coverage: Cached<(Bytes, HeaderValue)>,
}

impl Site {
    pub fn new(dir: &Path, access: Access, target: Box<dyn Target>) -> io::Result<Self> {
        Ok(Self {
            dir: dir.canonicalize()?,
            target,
            recording: Cached::new(|_| Duration::MAX),
            access,
            // Counting programs is the one cost of a live page that grows with the corpus. It
            // gets a hundredth of the time.
            status: Cached::new(|cost| (cost * 100).min(Duration::from_secs(30))),
            coverage: Cached::new(|cost| cost * 20),
        })
    }

    /// `admitted` keeps what has been found out about the connection's user.
    pub fn answer(&self, request: &Parts, ends: Ends, admitted: &OnceLock<bool>) -> Response<Body> {
        let hosts: Vec<_> = request.headers.get_all(header::HOST).iter().collect();
        let is_known = |host: &str| self.access.knows_host(host, ends);
        let path = request.uri.path();
        let mut response = if !matches!(hosts[..], [host] if host.to_str().is_ok_and(is_known)) {
            reply(StatusCode::FORBIDDEN, TEXT, UNKNOWN_HOST)
        } else if ![Method::GET, Method::HEAD].contains(&request.method) {
            let mut refusal = reply(StatusCode::METHOD_NOT_ALLOWED, TEXT, "It is read-only.\n");
            let allowed = HeaderValue::from_static("GET, HEAD");
            refusal.headers_mut().insert(header::ALLOW, allowed);
            refusal
        } else if path != "/metrics" && !admitted.get_or_init(|| self.access.admits(ends)) {
            reply(StatusCode::FORBIDDEN, TEXT, STRANGER)
        } else {
            let query = Query::parse(request.uri.query().unwrap_or_default());
            self.route(path, &query).unwrap_or_else(|failure| {
                let text = format!("{failure}\n");
                reply(StatusCode::INTERNAL_SERVER_ERROR, TEXT, text)
            })
        };
        let headers = response.headers_mut();
        for (name, value) in HEADERS {
            headers.insert(name, HeaderValue::from_static(value));
        }
        (headers.entry(header::CONTENT_SECURITY_POLICY))
            .or_insert(HeaderValue::from_static(POLICY));
        response
    }

    fn route(&self, path: &str, query: &Query) -> Result<Response<Body>, Failure> {
        match path {
            "/style.css" => return Ok(found("text/css; charset=utf-8", crate::STYLE)),
            "/live.js" => return Ok(found("text/javascript; charset=utf-8", SCRIPT)),
            _ => {}
        }
        let reader = &Reader::open(&self.dir)?;
        let status = &self.status.get(|| reader.status())?;
        let visit = Visit {
            site: self,
            reader,
            status,
            query,
        };
        let steps: Vec<_> = path.split('/').skip(1).collect();
        let page = match steps[..] {
            ["metrics"] => return Ok(found(metrics::TYPE, metrics::encode(reader, status)?)),
            ["coverage"] => match self.coverage(reader) {
                Ok(response) => return Ok(response),
                Err(failure) => Err(failure),
            },
            ["findings", id, "file"] => match findings::file(&visit, id)? {
                Some(bytes) if bytes.contains(&0) => {
                    return Ok(found("application/octet-stream", bytes));
                }
                Some(text) => return Ok(found(TEXT, text)),
                None => Ok(None),
            },
            _ => pages::at(&steps, &visit),
        };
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
        if let Some(damage) = reader.take_damage().first() {
            let text = format!("{damage}. `trapline corpus check` sets damaged entries aside.");
            page.blocks.insert(0, Block::Warning(text));
        }
        let name = self.dir.file_name().unwrap_or_default().to_string_lossy();
        Ok(reply(code, HTML, page.render(&name, status, path)?))
    }

    fn coverage(&self, reader: &Reader) -> Result<Response<Body>, Failure> {
        let (page, policy) = self.coverage.get(|| -> Result<_, Failure> {
            let mut page = Vec::new();
            let policy = self.target.coverage(reader)?.write_page(&mut page, true)?;
            Ok((page.into(), policy.try_into()?))
        })?;
        let mut response = found(HTML, page);
        (response.headers_mut()).insert(header::CONTENT_SECURITY_POLICY, policy);
        Ok(response)
    }
}

fn found(kind: &'static str, body: impl Into<Bytes>) -> Response<Body> {
    reply(StatusCode::OK, kind, body)
}

fn reply(code: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(Body::new(body.into()));
    *response.status_mut() = code;
    (response.headers_mut()).insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}

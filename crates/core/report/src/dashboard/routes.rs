//! Which address shows what, and the checks that come before any answer.

use std::sync::{Arc, OnceLock};

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Extension, Router};

use super::access::Ends;
use super::page::Page;
use super::pages::{Visit, calls, corpus, finding, findings, message, overview, recording, search};
use super::site::{Asked, Site};
use super::{Access, Failure, metrics};

const SCRIPT: &str = include_str!("../../assets/live.js");

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src data:; base-uri 'none'; form-action 'self'";
const HEADERS: [(&str, &str); 6] = [
    ("cache-control", "no-store"),
    ("content-security-policy", POLICY),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

const UNKNOWN_HOST: &str = "This dashboard does not answer to that host name.\n\
    Use localhost, or start it with --http-host NAME.\n";
const STRANGER: &str = "This dashboard is only for the user who started it, on its own machine.\n\
    Reach it through an ssh tunnel as that user, or start it with --http-share.\n";

/// Comes with each request.
pub struct Connection {
    pub ends: Ends,
    /// Whether the user at its other end may look, once that has been looked up.
    pub is_admitted: OnceLock<bool>,
}

pub fn router(site: Arc<Site>, access: Access) -> Router {
    let asset = |kind, text: &'static str| get(([(header::CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/style.css", asset("text/css; charset=utf-8", crate::STYLE))
        .route("/live.js", asset("text/javascript; charset=utf-8", SCRIPT))
        .route("/", page(overview::page))
        .route("/state", page(Site::state))
        .route("/findings", page(findings::list))
        .route("/findings/{id}", get(finding))
        .route("/findings/{id}/file", get(finding_file))
        .route(
            "/coverage",
            get(|asked: Asked| asked.answer(Site::coverage)),
        )
        .route("/corpus", page(corpus::list))
        .route("/corpus/{id}", get(program))
        .route("/calls", page(calls::page))
        .route("/search", page(search::page))
        .route("/recording", recording_page(recording::summary))
        .route("/recording/messages", recording_page(recording::messages))
        .route("/recording/{process}/{number}", get(message))
        .route("/metrics", get(metrics))
        .fallback(get(|asked: Asked| asked.page(|_| Ok(None))))
        .layer(middleware::from_fn_with_state(Arc::new(access), guard))
        .with_state(site)
}

async fn guard(
    State(access): State<Arc<Access>>,
    Extension(connection): Extension<Arc<Connection>>,
    request: Request,
    next: Next,
) -> Response {
    let hosts = Vec::from_iter(request.headers().get_all(header::HOST));
    let is_known = |host: &str| access.knows_host(host, connection.ends);
    let is_admitted = || *(connection.is_admitted).get_or_init(|| access.admits(connection.ends));
    let mut response = if !matches!(hosts[..], [host] if host.to_str().is_ok_and(is_known)) {
        (StatusCode::FORBIDDEN, UNKNOWN_HOST).into_response()
    } else if request.uri().path() != "/metrics" && !is_admitted() {
        (StatusCode::FORBIDDEN, STRANGER).into_response()
    } else {
        next.run(request).await
    };
    for (name, value) in HEADERS {
        (response.headers_mut().entry(name)).or_insert(HeaderValue::from_static(value));
    }
    response
}

type MakePage = fn(&Visit<'_>) -> Result<Page, Failure>;

fn page(make: MakePage) -> MethodRouter<Arc<Site>> {
    get(move |asked: Asked| asked.page(move |visit| make(visit).map(Some)))
}

fn recording_page(make: MakePage) -> MethodRouter<Arc<Site>> {
    get(move |asked: Asked| {
        asked.page(move |visit| visit.is_env().then(|| make(visit)).transpose())
    })
}

async fn finding(Path(id): Path<String>, asked: Asked) -> Response {
    asked.page(move |visit| finding::page(visit, &id)).await
}

async fn finding_file(Path(id): Path<String>, asked: Asked) -> Response {
    let answer = move |visit: &Visit<'_>| {
        let Some(bytes) = finding::file(visit, &id)? else {
            return visit.show(Ok(None));
        };
        let kind = match bytes.contains(&0) {
            true => "application/octet-stream",
            false => "text/plain; charset=utf-8",
        };
        let name = form_urlencoded::byte_serialize(visit.query.text("name").as_bytes());
        let saved_as = format!("inline; filename*=UTF-8''{}", String::from_iter(name));
        let headers = [
            (header::CONTENT_TYPE, kind.into()),
            (header::CONTENT_DISPOSITION, saved_as),
        ];
        Ok((headers, bytes).into_response())
    };
    asked.answer(answer).await
}

async fn program(id: Result<Path<u64>, PathRejection>, asked: Asked) -> Response {
    asked
        .page(move |visit| id.map_or(Ok(None), |id| corpus::one(visit, *id)))
        .await
}

async fn message(place: Result<Path<(u32, u64)>, PathRejection>, asked: Asked) -> Response {
    let make = move |visit: &Visit<'_>| match place {
        Ok(Path((process, number))) if visit.is_env() => message::page(visit, process, number),
        _ => Ok(None),
    };
    asked.page(make).await
}

async fn metrics(asked: Asked) -> Response {
    let answer = |visit: &Visit<'_>| {
        let text = metrics::encode(visit.reader, visit.status, &visit.half_figures())?;
        Ok(([(header::CONTENT_TYPE, metrics::TYPE)], text).into_response())
    };
    asked.answer(answer).await
}

//! One module for each tab.

mod calls;
mod corpus;
pub mod findings;
mod overview;
mod recording;
mod search;

use store::{Mode, Reader, Status};

use super::Failure;
use super::page::Page;
use super::query::Query;
use super::site::Site;

/// What one request has to work with.
pub struct Visit<'a> {
    pub site: &'a Site,
    pub reader: &'a Reader,
    pub status: &'a Status,
    pub query: &'a Query,
}

impl Visit<'_> {
    fn is_env(&self) -> bool {
        self.status.mode == Some(Mode::Env)
    }
}

/// `None` if the path with these steps leads nowhere.
pub fn at(steps: &[&str], visit: &Visit<'_>) -> Result<Option<Page>, Failure> {
    match steps {
        [""] => overview::page(visit).map(Some),
        ["findings"] => findings::list(visit).map(Some),
        ["findings", id] => findings::one(visit, id),
        ["corpus"] => corpus::list(visit).map(Some),
        ["corpus", id] => id.parse().map_or(Ok(None), |id| corpus::one(visit, id)),
        ["calls"] => calls::page(visit).map(Some),
        ["search"] => search::page(visit).map(Some),
        ["recording"] if visit.is_env() => recording::summary(visit).map(Some),
        ["recording", "messages"] if visit.is_env() => recording::messages(visit).map(Some),
        ["recording", process, number] if visit.is_env() => match (process.parse(), number.parse())
        {
            (Ok(process), Ok(number)) => recording::message(visit, process, number),
            _ => Ok(None),
        },
        _ => Ok(None),
    }
}

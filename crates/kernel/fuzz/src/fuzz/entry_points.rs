//! The ways into the kernel, from which the dashboard tells why some code is not reached.

use std::collections::BTreeMap;

use store::search::{EntryPoint, EntryPoints};

use crate::Calls;

/// `reasons` say, by `CallId`, why calls are disabled.
pub fn list(calls: &Calls, reasons: &[Option<String>]) -> EntryPoints {
    let (mut system_calls, mut groups) = (BTreeMap::new(), BTreeMap::new());
    for (call, reason) in calls.target.calls.iter().zip(reasons) {
        let own = (call.plain_name(), reason.as_deref());
        for (lists, key) in [
            (&mut system_calls, call.base_name()),
            (&mut groups, &*call.group),
        ] {
            lists.entry(key).or_insert_with(Vec::new).push(own);
        }
    }
    let entry = |name: &str, own: &[(&str, Option<&str>)]| {
        let enabled = own.iter().filter(|it| it.1.is_none());
        let mut calls = Vec::from_iter(enabled.map(|it| it.0.to_owned()));
        calls.sort();
        calls.dedup();
        let reason = own.first().and_then(|it| it.1).filter(|_| calls.is_empty());
        EntryPoint {
            name: name.into(),
            sources: Vec::new(),
            calls,
            obstacle: reason.map(|why| format!("disabled: {why}")),
        }
    };
    let interfaces = calls
        .derived
        .interfaces
        .iter()
        .filter(|it| !it.sources.is_empty());
    let interfaces = interfaces.map(|it| {
        let own = it.group.as_deref().ok().and_then(|group| groups.get(group));
        let entry = entry(&it.name, own.map_or(&[], Vec::as_slice));
        EntryPoint {
            sources: it.sources.clone(),
            obstacle: (it
                .group
                .as_ref()
                .err()
                .map(|why| format!("no description: {why}")))
            .or(entry.obstacle.clone()),
            ..entry
        }
    });
    let system_calls = system_calls.iter().map(|(name, own)| entry(name, own));
    EntryPoints(system_calls.chain(interfaces).collect())
}

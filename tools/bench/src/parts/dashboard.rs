//! How quickly the dashboard answers with 200,000 programs, and what an open page costs.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::scale::{LARGE, campaigns};
use crate::bench::{Bench, PATIENCE};
use crate::options::Part;
use crate::process::{self, POLL};

const PAGES: [&str; 11] = [
    "/",
    "/findings",
    "/corpus",
    "/corpus?page=1000",
    "/corpus?sort=Locations&order=up&page=1000",
    "/corpus?call=read",
    "/corpus?q=Socket",
    "/corpus/100000",
    "/calls",
    "/search",
    "/metrics",
];
const LOADS: usize = 5;
/// As often as a browser refreshes a live page, for half a minute.
const REFRESHES: u32 = 15;
const REFRESH_INTERVAL: Duration = Duration::from_secs(2);
/// The unit of the times in `/proc/PID/stat`.
const TICK_SECONDS: f64 = 0.01;

#[derive(Debug, Deserialize, Serialize)]
pub struct Dashboard {
    /// The median of a few loads, for each page.
    pub page_seconds: Vec<(String, f64)>,
    /// For each page, until it first had all that it works out in the background.
    #[serde(default)]
    pub first_seconds: Vec<(String, f64)>,
    /// Of one core, for the server, while the front page is kept up to date.
    pub processor_share: f64,
}

impl Dashboard {
    pub fn slowest_page_seconds(&self) -> f64 {
        let seconds = self.page_seconds.iter().map(|(_, seconds)| *seconds);
        seconds.fold(0.0, f64::max)
    }
}

pub fn measure(bench: &Bench) -> Result<Dashboard> {
    let [campaign] = campaigns(bench, Part::Dashboard, [LARGE])?;
    let mut command = process::command(bench.trapline.path());
    command.arg("serve").arg(&campaign).args(["--http", "0"]);
    let (mut server, began) = (bench.start(Part::Dashboard, &mut command)?, Instant::now());
    let address = loop {
        server.expect_running()?;
        let lines = server.new_lines()?;
        if let Some(address) = lines.iter().find_map(|line| line.strip_prefix("http://")) {
            break address.trim_end_matches('/').to_owned();
        }
        ensure!(began.elapsed() < PATIENCE, "`serve` printed no address");
        sleep(POLL);
    };

    let first = |page: &&str| Ok((page.to_string(), load(&address, page)?));
    let first_seconds = PAGES.iter().map(first).collect::<Result<_>>()?;

    let (began, used) = (Instant::now(), processor_seconds(server.id())?);
    for _ in 0..REFRESHES {
        load(&address, "/")?;
        sleep(REFRESH_INTERVAL);
    }
    let used = processor_seconds(server.id())? - used;
    let processor_share = used / began.elapsed().as_secs_f64();

    let mut page_seconds = Vec::new();
    for page in PAGES {
        let loads = (0..LOADS).map(|_| load(&address, page));
        let mut seconds = loads.collect::<Result<Vec<_>>>()?;
        seconds.sort_by(f64::total_cmp);
        page_seconds.push((page.to_owned(), seconds[LOADS / 2]));
    }
    Ok(Dashboard {
        page_seconds,
        first_seconds,
        processor_share,
    })
}

/// Returns the seconds until the page was whole.
fn load(address: &str, page: &str) -> Result<f64> {
    let began = Instant::now();
    while get(address, page)?.contains(r#"data-refresh="soon""#) {
        sleep(POLL);
    }
    Ok(began.elapsed().as_secs_f64())
}

fn get(address: &str, page: &str) -> Result<String> {
    let mut answer = String::new();
    let mut stream = TcpStream::connect(address)?;
    let request = format!("GET {page} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes())?;
    stream.read_to_string(&mut answer)?;
    ensure!(answer.starts_with("HTTP/1.1 200"), "{page}: {answer:.200}");
    Ok(answer)
}

/// In the program and in the kernel, over all threads.
fn processor_seconds(id: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat"))?;
    let (_, fields) = stat.rsplit_once(')').context("a process has no name")?;
    let ticks = fields.split_whitespace().skip(11).take(2);
    Ok(ticks.map(str::parse::<f64>).sum::<Result<f64, _>>()? * TICK_SECONDS)
}

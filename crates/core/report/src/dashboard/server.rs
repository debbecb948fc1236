//! The listening socket, and the threads that answer it.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio::task::{self, AbortHandle};

use super::access::Ends;
use super::routes::{Connection, router};
use super::site::Site;
use super::{Access, Target};
use crate::{Error, Result};

const DEFAULT_PORT: u16 = 8731;
/// A fuzzer in the same process must never run short of descriptors or threads.
const MOST_CONNECTIONS: usize = 64;
const MOST_THREADS: usize = 8;
/// How long a connection may go without a whole request.
const IDLE: Duration = Duration::from_secs(30);
const MOST_REQUEST_BYTES: usize = 64 << 10;

/// An address that is held, and not yet served.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

/// Serves until it is dropped.
pub struct Server {
    site: Arc<Site>,
    accepting: AbortHandle,
    thread: Option<JoinHandle<()>>,
}

impl Listener {
    /// With `None`, the usual port of the loopback address, or any if that is taken.
    pub fn bind(address: Option<SocketAddr>) -> Result<Self> {
        let usual = [DEFAULT_PORT, 0].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        let choices = address.as_ref().map_or(&usual[..], std::slice::from_ref);
        let bound = TcpListener::bind(choices).and_then(|socket| {
            socket.set_nonblocking(true)?;
            let address = socket.local_addr()?;
            Ok(Self { socket, address })
        });
        bound.map_err(|cause| {
            Error::bad_input(format!("cannot listen on {}: {cause}", choices[0]))
                .help("give --http another port or address; port 0 takes any that is free")
        })
    }

    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        format!("http://{address}/")
    }

    /// A process that writes to the campaign must have opened it by now: see [`store::Reader`].
    pub fn serve(self, dir: &Path, access: Access, target: Box<dyn Target>) -> io::Result<Server> {
        let site = Arc::new(Site::new(dir, target)?);
        let router = router(Arc::clone(&site), access);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(MOST_THREADS)
            .thread_name("dashboard")
            .build()?;
        let socket = runtime.block_on(async { tokio::net::TcpListener::from_std(self.socket) })?;
        let task = runtime.spawn(accept(socket, router));
        let accepting = task.abort_handle();
        let thread = thread::Builder::new().name("dashboard".into());
        let thread = Some(thread.spawn(move || {
            let _aborted = runtime.block_on(task);
            // A coverage report that is under way is not waited for.
            runtime.shutdown_background();
        })?);
        Ok(Server {
            site,
            accepting,
            thread,
        })
    }
}

impl Server {
    /// For the end of the run that it belongs to. Waits for open pages to learn of that.
    pub fn finish(self) {
        self.site.finish();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.accepting.abort();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// `axum::serve` limits neither the connections nor the time and size of a request's head.
async fn accept(socket: tokio::net::TcpListener, router: Router) {
    let mut open = task::JoinSet::new();
    loop {
        while open.try_join_next().is_some() {}
        if open.len() >= MOST_CONNECTIONS {
            open.join_next().await;
        }
        match socket.accept().await {
            Ok((stream, _)) => drop(open.spawn(serve(stream, router.clone()))),
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn serve(stream: TcpStream, router: Router) {
    let (Ok(ours), Ok(theirs)) = (stream.local_addr(), stream.peer_addr()) else {
        return;
    };
    let connection = Connection {
        ends: Ends { ours, theirs },
        is_admitted: OnceLock::new(),
    };
    let service = TowerToHyperService::new(router.layer(Extension(Arc::new(connection))));
    // A client that breaks off, or speaks no HTTP, is not worth a message.
    let _ = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(MOST_REQUEST_BYTES)
        .serve_connection(TokioIo::new(stream), service)
        .await;
}

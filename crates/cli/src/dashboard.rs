//! The dashboard's options, which `serve` and both `fuzz` commands take.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use report::dashboard::{Access, Listener, Server};

use crate::private;
use crate::target::{CodeArgs, Target};

#[derive(clap::Args)]
#[command(next_help_heading = "Dashboard")]
pub struct HttpArgs {
    /// Serve the dashboard on this port, or address and port [default: 127.0.0.1:8731]
    #[arg(long, value_name = "[ADDRESS:]PORT", value_parser = address)]
    http: Option<Option<SocketAddr>>,
    /// Show it to anyone who can connect, and not only to you on this machine
    #[arg(long)]
    http_share: bool,
    /// Also answer to this host name
    #[arg(long, value_name = "NAME")]
    http_host: Vec<String>,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost").unwrap_or(text);
    let port = port.strip_prefix(':').unwrap_or(port).parse::<u16>();
    port.map(|port| (Ipv4Addr::LOCALHOST, port).into())
        .or_else(|_| text.parse())
        .map_err(|_| "expected a port such as 8731, or an address such as 127.0.0.1:8731")
}

/// Holds its address from the first, so that a run is refused before it has changed anything.
#[derive(Default)]
pub struct Dashboard {
    waiting: Option<(Listener, Access, Target)>,
    server: Option<Server>,
}

impl HttpArgs {
    pub fn bind(self, target: Target) -> base::Result<Dashboard> {
        if self.http_share {
            private::warn(
                &target.dir,
                "--http-share shows them to anyone who can connect",
            );
        }
        let access = Access {
            users: (!self.http_share).then(Access::owner),
            hosts: self.http_host,
        };
        Ok(Dashboard {
            waiting: Some((Listener::bind(self.http.flatten())?, access, target)),
            server: None,
        })
    }

    /// For a run, which serves nothing without `--http`.
    pub fn bind_if_asked(self, dir: &Path) -> base::Result<Dashboard> {
        let (dir, code) = (dir.to_owned(), CodeArgs::default());
        match self.http {
            Some(_) => self.bind(Target { dir, code }),
            None => Ok(Dashboard::default()),
        }
    }
}

impl Dashboard {
    /// Returns its URL, if this call started it.
    pub fn start(&mut self) -> io::Result<Option<String>> {
        let Some((listener, access, target)) = self.waiting.take() else {
            return Ok(None);
        };
        let (url, dir) = (listener.url(), target.dir.clone());
        self.server = Some(listener.serve(&dir, access, Box::new(target))?);
        Ok(Some(url))
    }

    /// For the end of a run. Pages that are open get its final figures first.
    pub fn finish(self) {
        self.server.into_iter().for_each(Server::finish);
    }

    /// For a run that has opened its campaign. Returns a line for the user.
    pub fn start_beside_run(&mut self) -> Option<String> {
        match self.start() {
            Ok(url) => url.map(|url| format!("the dashboard is at {url}")),
            Err(cause) => Some(format!("warning: the dashboard cannot start: {cause}")),
        }
    }
}

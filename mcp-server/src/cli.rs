//! The serving flags that the binaries share.

use mcp_rpc::Service;

use crate::{
    Error, Limits,
    http::{self, Http},
};

/// How to serve. Flatten it into a `clap::Parser`.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Serving")]
pub struct ServeArgs {
    /// Serve Streamable HTTP and WebSocket at /mcp, and not stdio. A bare port binds loopback
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,

    /// Also answer requests for this host name; localhost and IP addresses always are
    #[arg(long, value_name = "NAME", requires = "http")]
    allow_host: Vec<String>,

    /// Let the web pages of this origin use the server
    #[arg(long, value_name = "ORIGIN", requires = "http")]
    allow_origin: Vec<String>,

    /// Refuse larger messages
    #[arg(long, value_name = "BYTES", default_value_t = Limits::default().max_message_bytes)]
    max_message_bytes: usize,
}

impl ServeArgs {
    /// Serves until the input ends or, over HTTP, until Ctrl-C or SIGTERM.
    pub async fn serve(self, service: impl Service) -> Result<(), Error> {
        let limits = Limits { max_message_bytes: self.max_message_bytes, ..Limits::default() };
        let Some(address) = &self.http else { return crate::serve_stdio(service, limits).await };
        let server = self.allow_host.iter().fold(Http::new(service).limits(limits), Http::allow_host);
        let server = self.allow_origin.iter().map(String::as_str).fold(server, Http::allow_origin);
        let (listener, stop) = (http::bind(address).await?, stop_signal()?);
        eprintln!("Serving MCP at http://{}{}", listener.local_addr()?, http::MCP_PATH);
        server.serve(listener, stop).await
    }
}

#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

//! Turns a server's config into a connection.

use mcp_client::{Connection, Options, Process};
use mcp_rpc::Error;

use crate::{ServerConfig, config::Transport};

/// `ancestry` is a variable for a child process.
pub(crate) async fn connect(
    server: &ServerConfig,
    options: Options,
    ancestry: Option<(&str, String)>,
) -> Result<Connection, Error> {
    match &server.transport {
        Transport::Local(local) => {
            let process = Process::new(&local.program).args(&local.args).envs(&local.env).envs(ancestry);
            Connection::open(local.cwd.iter().fold(process, Process::current_dir), options).await
        }
        #[cfg(feature = "http")]
        Transport::Remote(remote) => {
            let endpoint = remote::endpoint(remote).await?;
            #[cfg(feature = "oauth")]
            let endpoint = match remote.authorizer_for(&endpoint)? {
                Some(oauth) => endpoint.authorizer(std::sync::Arc::new(oauth)),
                None => endpoint,
            };
            Connection::open(endpoint, options).await
        }
        #[cfg(not(feature = "http"))]
        Transport::Remote(_) => Err(Error::Unavailable("a URL needs the `http` feature of mcp-router".into())),
    }
}

#[cfg(feature = "http")]
pub(crate) mod remote {
    use std::{collections::BTreeMap, fs, process::Stdio, time::Duration};

    use mcp_rpc::Error;
    use tokio::{process::Command, time::timeout};

    use crate::config::Remote;

    const HELPER_TIMEOUT: Duration = Duration::from_secs(10);

    pub(crate) async fn endpoint(remote: &Remote) -> Result<mcp_client::Remote, Error> {
        let mut headers = remote.headers.clone();
        if let Some(helper) = &remote.headers_helper {
            headers.extend(
                run_helper(helper).await.map_err(|cause| Error::Unavailable(format!("`headersHelper` {cause}")))?,
            );
        }
        let mut endpoint = mcp_client::Remote::new(&remote.url)?;
        for (name, value) in &headers {
            endpoint = endpoint.header(name, value)?;
        }
        if let Some(path) = &remote.ca_file {
            let pem =
                fs::read(path).map_err(|error| Error::Unavailable(format!("`caFile` {}: {error}", path.display())))?;
            endpoint = endpoint.trust_pem(&pem)?;
        }
        if remote.sse {
            endpoint = endpoint.sse();
        }
        Ok(if remote.allow_plain_http { endpoint.allow_plain_http() } else { endpoint })
    }

    /// Its output is never quoted, since it holds credentials.
    async fn run_helper(line: &str) -> Result<BTreeMap<String, String>, String> {
        let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
        let run = Command::new(shell).args([flag, line]).stdin(Stdio::null()).kill_on_drop(true).output();
        let output =
            timeout(HELPER_TIMEOUT, run).await.map_err(|_| format!("did not finish within {HELPER_TIMEOUT:?}"))?;
        let output = output.map_err(|error| format!("cannot be run: {error}"))?;
        if !output.status.success() {
            return Err(format!("failed ({}); run it by hand to see why", output.status));
        }
        serde_json::from_slice(&output.stdout).map_err(|_| "must print a JSON object whose values are strings".into())
    }
}

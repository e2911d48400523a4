//! `peer-rmcp`'s tool as a user would write it on `mcp-server`, with the same arithmetic, the same transports and the
//! same build profile. `own-server [--http ADDR]`

use mcp_server::{Json, JsonWithText, Server};
use naive::{Args, Calculated};

async fn calculate(arguments: Args) -> Result<JsonWithText<Calculated>, &'static str> {
    let calculated = naive::calculate(arguments)?;
    let text = calculated.value.to_string();
    Ok(Json(calculated).with_text(text))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), mcp_server::Error> {
    let server = Server::new("own", "1").tool("calculate_stats", "Calculate one statistic", calculate);
    match std::env::args().nth(2) {
        Some(address) => server.serve_http(&address).await,
        None => server.serve_stdio().await,
    }
}

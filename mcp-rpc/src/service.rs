//! The one trait.

use std::{pin::Pin, sync::Arc};

use async_trait::async_trait;
use mcp_protocol::{Request, Response};

use crate::{Context, Error};

/// Anything that answers MCP requests: a server, a connection to one, a router, or a layer around any of them.
///
/// Services speak revision 2026-07-28 only. The request's `_meta` is in the [`Context`], not in its parameters.
/// Dropping the future cancels the call.
#[async_trait]
pub trait Service: Send + Sync + 'static {
    /// Answers one request.
    async fn call(&self, request: Request, cx: Context) -> Result<Response, Error>;
}

// Written without the macro, which would box the inner future a second time.
impl<S: Service + ?Sized> Service for Arc<S> {
    fn call<'a: 'call, 'call>(
        &'a self,
        request: Request,
        cx: Context,
    ) -> Pin<Box<dyn Future<Output = Result<Response, Error>> + Send + 'call>> {
        S::call(self, request, cx)
    }
}

//! The messages that wait to be written, and the loop that pairs a connection's two directions.

use std::{
    future::poll_fn,
    io, mem,
    ops::Deref,
    pin::{Pin, pin},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    task::{self, Poll, Waker},
};

use mcp_protocol::Message;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::Notify,
};

use crate::lock;

/// Senders that can wait do so once this much is queued.
const FULL_BYTES: usize = 1 << 20;

/// A connection's outgoing messages, encoded as lines straight into the next write. Clones share the queue.
#[derive(Clone, Debug, Default)]
pub struct Outbox(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    state: Mutex<State>,
    /// Signals new room, and closing.
    changed: Notify,
    reader_yields: AtomicBool,
}

#[derive(Debug, Default)]
struct State {
    lines: Vec<u8>,
    closed: bool,
    holds: usize,
    writer: Option<Waker>,
}

impl Outbox {
    /// Queues a message even if the queue is full; returns `false` if it is closed.
    pub fn send(&self, message: &Message) -> bool {
        self.send_line(|state| message.write(&mut state.lines))
    }

    /// As [`send`](Self::send), for a JSON-RPC batch. An empty one is not sent.
    pub fn send_batch(&self, messages: &[Message]) -> bool {
        messages.is_empty()
            || self.send_line(|State { lines: line, .. }| {
                for (index, message) in messages.iter().enumerate() {
                    line.push(if index == 0 { b'[' } else { b',' });
                    message.write(line);
                }
                line.push(b']');
            })
    }

    fn send_line(&self, write: impl FnOnce(&mut State)) -> bool {
        let mut state = lock(&self.0.state);
        if state.closed {
            return false;
        }
        write(&mut state);
        state.lines.push(b'\n');
        let writer = state.writer.take();
        drop(state);
        writer.into_iter().for_each(Waker::wake);
        true
    }

    /// Whether a sender need not wait: the queue is below its bound, or closed.
    pub fn has_room(&self) -> bool {
        let state = lock(&self.0.state);
        state.lines.len() < FULL_BYTES || state.closed
    }

    /// Waits for [`has_room`](Self::has_room).
    pub async fn room(&self) {
        self.until(Self::has_room).await;
    }

    /// Takes no more messages. The writer ends once it has written those that are queued.
    pub fn close(&self) {
        let mut state = lock(&self.0.state);
        state.closed = true;
        state.writer.take().into_iter().for_each(Waker::wake);
        self.0.changed.notify_waiters();
    }

    /// Marks that more is to be sent. The outbox closes when its last hold is dropped.
    pub fn hold(&self) -> Hold {
        lock(&self.0.state).holds += 1;
        Hold(self.clone())
    }

    /// The size of the lines that wait.
    pub fn queued_bytes(&self) -> usize {
        lock(&self.0.state).lines.len()
    }

    /// Whether no line waits.
    pub fn is_empty(&self) -> bool {
        self.queued_bytes() == 0
    }

    /// Whether it was closed, or its writer failed.
    pub fn is_closed(&self) -> bool {
        lock(&self.0.state).closed
    }

    /// Waits for [`is_closed`](Self::is_closed).
    pub async fn closed(&self) {
        self.until(Self::is_closed).await;
    }

    /// Runs `work`, but gives it up once the outbox is closed.
    pub async fn unless_closed<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let (mut work, mut closed) = (pin!(work), pin!(self.closed()));
        poll_fn(|cx| match work.as_mut().poll(cx) {
            Poll::Ready(done) => Poll::Ready(Some(done)),
            Poll::Pending => closed.as_mut().poll(cx).map(|()| None),
        })
        .await
    }

    async fn until(&self, condition: fn(&Self) -> bool) {
        while !condition(self) {
            let changed = self.0.changed.notified();
            if !condition(self) {
                changed.await;
            }
        }
    }

    /// For the one writer: replaces `batch` with every queued line. Gives `false` once closed and empty.
    pub fn poll_batch(&self, cx: &mut task::Context, batch: &mut Vec<u8>) -> Poll<bool> {
        batch.clear();
        batch.shrink_to(2 * FULL_BYTES);
        let mut state = lock(&self.0.state);
        if state.lines.is_empty() && !state.closed {
            state.writer = Some(cx.waker().clone());
            return Poll::Pending;
        }
        mem::swap(&mut state.lines, batch);
        if batch.len() >= FULL_BYTES {
            self.0.changed.notify_waiters();
        }
        Poll::Ready(!batch.is_empty())
    }

    /// Writes the lines until the outbox is closed, then shuts the writer down. A failure closes the outbox.
    pub async fn write_to(&self, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut batch = Vec::new();
        let writing = async {
            while poll_fn(|cx| self.poll_batch(cx, &mut batch)).await {
                writer.write_all(&batch).await?;
                writer.flush().await?;
            }
            writer.shutdown().await
        };
        writing.await.inspect_err(|_| self.close())
    }

    /// Runs a connection in one task, until both of its directions have ended.
    ///
    /// `writing` drains this outbox. It runs whenever `reading` has to wait, so the answers to a burst of requests leave
    /// in one write, and nothing has to be woken for them.
    pub async fn pump<R: Future, W: Future>(&self, reading: R, writing: W) -> (R::Output, W::Output) {
        let (mut reading, mut writing) = (pin!(reading), pin!(writing));
        let (mut read, mut written) = (None, None);
        poll_fn(|cx| {
            let mut again = true;
            while again {
                lock(&self.0.state).writer = None;
                poll_unless_done(reading.as_mut(), &mut read, cx);
                again = self.0.reader_yields.swap(false, Ordering::Relaxed);
                poll_unless_done(writing.as_mut(), &mut written, cx);
            }
            let both = if read.is_some() && written.is_some() { read.take().zip(written.take()) } else { None };
            both.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Only for the `reading` of [`pump`](Self::pump): lets the writer go first, so that answers need not wait for a
    /// read that finds nothing.
    pub async fn yield_to_writer(&self) {
        let mut yielded = false;
        poll_fn(|_| {
            if mem::replace(&mut yielded, true) {
                return Poll::Ready(());
            }
            self.0.reader_yields.store(true, Ordering::Relaxed);
            Poll::Pending
        })
        .await;
    }
}

fn poll_unless_done<F: Future>(future: Pin<&mut F>, output: &mut Option<F::Output>, cx: &mut task::Context) {
    if output.is_none()
        && let Poll::Ready(done) = future.poll(cx)
    {
        *output = Some(done);
    }
}

/// See [`Outbox::hold`].
#[derive(Debug)]
pub struct Hold(Outbox);

impl Hold {
    /// Sends a message and lets go in one step, so that the writer can tell that it is the last.
    pub fn send_last(self, message: &Message) {
        self.send_line(|state| {
            message.write(&mut state.lines);
            state.closed = state.holds == 1;
        });
    }
}

impl Deref for Hold {
    type Target = Outbox;

    fn deref(&self) -> &Outbox {
        &self.0
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut state = lock(&self.0.0.state);
        state.holds -= 1;
        if state.holds == 0 {
            drop(state);
            self.0.close();
        }
    }
}

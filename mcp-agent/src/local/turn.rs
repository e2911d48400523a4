//! Writes one turn, always taking the best token that is allowed.

use llguidance::{
    Matcher,
    toktrie::{SimpleVob, TokenizerEnv},
};

use super::{
    Cancelled,
    grammar::{self, Grammars, Tool},
    sequence::{Halt, Sequence},
    vocabulary::Vocabulary,
};
use crate::{
    message::{Assistant, ToolCall},
    model::{Delta, Deltas},
};

pub(super) struct Turn<'a> {
    pub(super) sequence: &'a mut Sequence,
    pub(super) vocabulary: &'a Vocabulary,
    pub(super) grammars: &'a Grammars,
    pub(super) tools: &'a [Tool],
    pub(super) deltas: &'a Deltas,
    pub(super) cancelled: Cancelled<'a>,
    /// Tokens that the model has yet to read. Forced ones gather here, and are read in one batch.
    pub(super) unread: Vec<u32>,
    pub(super) tokens_left: usize,
    pub(super) message: Assistant,
}

impl Turn<'_> {
    /// Writes text, and then any calls.
    pub(super) fn write(&mut self) -> Result<(), Halt> {
        let markers = self.vocabulary.markers;
        if self.write_text()? == markers.end_of_turn {
            return Ok(());
        }
        let newline = self.vocabulary.encode("\n");
        let mut after_call = self.vocabulary.tok_trie().singleton_token_set(markers.end_of_turn);
        newline.iter().for_each(|&token| after_call.allow_token(token));
        loop {
            let call = self.write_call()?;
            // Having begun to repeat itself, the model would never stop.
            if self.message.calls.contains(&call) {
                return Ok(());
            }
            self.message.calls.push(call);
            self.force(&[markers.call[1]])?;
            if self.choose(&after_call)? == markers.end_of_turn {
                return Ok(());
            }
            self.force(&[markers.call[0]])?;
        }
    }

    /// Streams text, and returns the marker that ends it.
    fn write_text(&mut self) -> Result<u32, Halt> {
        let (trie, markers) = (self.vocabulary.tok_trie(), self.vocabulary.markers);
        let mut allowed = self.vocabulary.text_tokens.clone();
        allowed.allow_token(markers.end_of_turn);
        allowed.set(markers.call[0] as usize, !self.tools.is_empty());

        let mut unsent = Vec::new();
        loop {
            let token = self.choose(&allowed)?;
            if token == markers.end_of_turn || token == markers.call[0] {
                return Ok(token);
            }
            unsent.extend(trie.token(token));
            // A token may end inside a character, and white space may turn out to be the end of the text.
            let partial = str::from_utf8(&unsent).is_err_and(|error| error.error_len().is_none());
            if !partial && !unsent.trim_ascii().is_empty() {
                let text = String::from_utf8_lossy(&std::mem::take(&mut unsent)).into_owned();
                self.message.text.push_str(&text);
                self.deltas.send(Delta::Text(text));
            }
        }
    }

    fn write_call(&mut self) -> Result<ToolCall, Halt> {
        let head = self.write_matching(self.grammars.heads(self.tools))?;
        let tool = self.tools.iter().find(|tool| grammar::head(tool) == head).ok_or(Halt::Grammar(head))?;
        let rest = self.write_matching(self.grammars.arguments(tool))?;
        let arguments = rest.strip_suffix(grammar::TAIL).unwrap_or(&rest).trim().to_owned();
        Ok(ToolCall { id: String::new(), name: tool.name.clone(), arguments })
    }

    fn write_matching(&mut self, mut matcher: Matcher) -> Result<String, Halt> {
        let mut written = Vec::new();
        while !matcher.is_stopped() {
            let mut tokens = matcher.compute_ff_tokens();
            if tokens.is_empty() {
                let Ok(allowed) = matcher.compute_mask() else { break };
                tokens.push(self.choose(&allowed)?);
            } else {
                self.force(&tokens)?;
            }
            // A failure stops the matcher, which keeps the error.
            _ = matcher.consume_tokens(&tokens);
            written.extend(tokens);
        }
        match matcher.get_error() {
            Some(error) => Err(Halt::Grammar(error)),
            None => Ok(self.vocabulary.tok_trie().decode_str(&written)),
        }
    }

    fn choose(&mut self, allowed: &SimpleVob) -> Result<u32, Halt> {
        let scores = self.sequence.predict(&std::mem::take(&mut self.unread), self.cancelled)?;
        let mut best = (f32::NEG_INFINITY, self.vocabulary.markers.end_of_turn);
        allowed.iter_set_entries(|token| {
            if let Some(&score) = scores.get(token)
                && score > best.0
            {
                best = (score, token as u32);
            }
        });
        self.force(&[best.1])?;
        Ok(best.1)
    }

    fn force(&mut self, tokens: &[u32]) -> Result<(), Halt> {
        self.tokens_left = self.tokens_left.checked_sub(tokens.len()).ok_or(Halt::OutOfTokens)?;
        self.unread.extend(tokens);
        Ok(())
    }
}

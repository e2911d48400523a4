//! A loaded model, which answers one prompt at a time on the calling thread.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use llguidance::toktrie::TokenizerEnv;

use super::{
    Cancelled,
    config::{CONFIG_FILE, Config},
    error::Error,
    grammar::{Grammars, Tool},
    granite::Granite,
    prefixes::Prefixes,
    sequence::{Halt, Sequence},
    template::Template,
    turn::Turn,
    vocabulary::Vocabulary,
    weights::Weights,
};
use crate::{
    message::{Assistant, Message},
    model::{Deltas, ModelError, Prompt, Reply, Stop, Usage},
};

/// The most tokens in a prompt. The model takes more, but a processor needs minutes to read them.
const PROMPT_TOKENS: usize = 8192;
const DEFAULT_REPLY_TOKENS: usize = 1024;
/// The room for a reply after the longest prompt.
const REPLY_ROOM: usize = 2048;

pub(super) struct Engine {
    sequence: Sequence,
    vocabulary: Arc<Vocabulary>,
    grammars: Grammars,
    /// The most tokens of a prompt and its reply together.
    capacity: usize,
    postponed: Option<Postponed>,
}

/// A call that waits for the results of the turn that answered `prompt`.
struct Postponed {
    prompt: Vec<u32>,
    tool: String,
}

/// A [`Prompt`] that can move to another thread.
pub(super) struct Request {
    system: String,
    messages: Vec<Message>,
    tools: Vec<Tool>,
    max_tokens: usize,
}

impl From<Prompt<'_>> for Request {
    fn from(prompt: Prompt<'_>) -> Self {
        Self {
            system: prompt.system.to_owned(),
            messages: prompt.messages.to_vec(),
            tools: prompt.tools.iter().map(Tool::from).collect(),
            max_tokens: prompt.max_tokens.map_or(DEFAULT_REPLY_TOKENS, |tokens| tokens as usize),
        }
    }
}

impl Engine {
    pub(super) fn load(folder: &Path, prefix_folder: PathBuf) -> Result<Self, Error> {
        let config = Config::read(folder)?;
        let weights = Weights::open(folder)?;
        let capacity = config.max_position_embeddings.min(PROMPT_TOKENS + REPLY_ROOM);
        let vocabulary_size = config.vocab_size;
        let (vocabulary, model) = rayon::join(
            || Vocabulary::read(folder, vocabulary_size),
            || Error::reading(folder, |_| Granite::load(config, &weights)),
        );
        let (model, vocabulary) = (model?, Arc::new(vocabulary?));
        Error::reading(folder, |_| {
            let config_file = folder.join(CONFIG_FILE);
            let prefixes = Prefixes::new(prefix_folder, weights.paths().chain([config_file.as_path()]))?;
            let grammars = Grammars::new(&(vocabulary.clone() as _))?;
            let sequence = Sequence::new(model, capacity, prefixes)?;
            Ok(Self { sequence, vocabulary, grammars, capacity, postponed: None })
        })
    }

    /// The most tokens in a prompt.
    pub(super) fn context_tokens(&self) -> usize {
        self.capacity * PROMPT_TOKENS / (PROMPT_TOKENS + REPLY_ROOM)
    }

    pub(super) fn reply(
        &mut self,
        request: &Request,
        deltas: &Deltas,
        cancelled: Cancelled<'_>,
    ) -> Result<Reply, ModelError> {
        let (prompt, prefix_len) = self.render(request)?;
        let (read, cached) = self.sequence.rewind(&prompt, prefix_len, cancelled).map_err(ModelError::other)?;
        let budget = request.max_tokens.min(self.capacity - prompt.len());
        let has_results = matches!(request.messages.last(), Some(Message::Results(_)));
        let resumed = self.postponed.take().filter(|call| has_results && prompt.starts_with(&call.prompt));
        let resumed = resumed.and_then(|call| request.tools.iter().find(|tool| tool.name == call.tool));
        let mut turn = Turn {
            sequence: &mut self.sequence,
            vocabulary: &self.vocabulary,
            grammars: &self.grammars,
            tools: &request.tools,
            deltas,
            cancelled,
            unread: prompt[read..].to_vec(),
            tokens_left: budget,
            prompt: self.vocabulary.tok_trie().decode_str(&prompt),
            message: Assistant::default(),
            postponed: None,
        };
        let stop = match turn.write(resumed) {
            Ok(()) if turn.message.calls.is_empty() => Stop::Done,
            Ok(()) => Stop::Calls,
            Err(Halt::OutOfTokens) => Stop::Truncated(format!("the limit of {budget} tokens")),
            Err(halt) => return Err(ModelError::other(halt)),
        };
        let usage = Usage {
            input_tokens: prompt.len() as u64,
            cached_tokens: cached as u64,
            output_tokens: (budget - turn.tokens_left) as u64,
        };
        turn.sequence.log_pace();
        self.postponed = turn.postponed.map(|tool| Postponed { prompt, tool });
        Ok(Reply { message: turn.message, stop, usage })
    }

    /// The prompt's tokens, and how many of them are its instructions and tools.
    fn render(&self, request: &Request) -> Result<(Vec<u32>, usize), ModelError> {
        let limit = self.context_tokens();
        let mut template = Template::new(&self.vocabulary, &request.system, &request.tools);
        let prefix_len = template.len();
        if prefix_len >= limit {
            return Err(ModelError::other(format!(
                "the instructions and {} tools take {prefix_len} tokens, but the embedded model reads at most \
                 {limit}; use fewer servers, or choose a larger model with --model",
                request.tools.len()
            )));
        }
        let overflow = || ModelError::ContextOverflow(format!("the embedded model reads at most {limit} tokens"));
        // No spelling of more bytes than these fits, so they need not be encoded to be refused.
        let hopeless = limit * self.vocabulary.tok_trie().max_token_len();
        for message in &request.messages {
            if template.len() > limit || message.texts().iter().map(String::len).sum::<usize>() > hopeless {
                return Err(overflow());
            }
            template.push(message);
        }
        let prompt = template.finish();
        if prompt.len() > limit { Err(overflow()) } else { Ok((prompt, prefix_len)) }
    }
}

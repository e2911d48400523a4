//! Choosing and loading the model.

use std::{num::NonZeroUsize, str::FromStr, sync::Arc};

use mcp_agent::{
    Model,
    provider::{Api, Provider},
};

use crate::cli::Failure;

const FORMS: &str = "anthropic[:ID], openai[:ID], compatible:ID or local[:REPO_OR_FOLDER]";

#[derive(Clone, clap::Args)]
pub(in crate::cli) struct ModelArgs {
    #[arg(long, short, env = "MCP_AGENT_MODEL", help = format!("{FORMS}; by default the first whose key is set"))]
    model: Option<Choice>,

    /// The provider's address, such as `http://localhost:11434/v1`
    #[arg(long, value_name = "URL", requires = "model")]
    base_url: Option<String>,

    /// The size of a provider's context, past which the conversation is compacted
    #[arg(long, value_name = "N")]
    context_tokens: Option<NonZeroUsize>,
}

#[derive(Clone)]
enum Choice {
    Provider(Api, String),
    Local(Option<String>),
}

impl FromStr for Choice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, id) = text.split_once(':').unwrap_or((text, ""));
        let id = (!id.is_empty()).then_some(id);
        match (kind, id) {
            ("anthropic", _) => Ok(Self::Provider(Api::Anthropic, id.unwrap_or("claude-sonnet-5-6").into())),
            ("openai", _) => Ok(Self::Provider(Api::OpenAi, id.unwrap_or("gpt-6.2-sol").into())),
            ("compatible", Some(id)) => Ok(Self::Provider(Api::Compatible, id.into())),
            ("local", _) => Ok(Self::Local(id.map(str::to_owned))),
            _ => Err(format!("a model is {FORMS}")),
        }
    }
}

impl ModelArgs {
    /// The flags for another model. The base URL stays only with its API, so that it gets no other provider's key.
    pub(in crate::cli) fn switched(&self, name: &str, base_url: Option<&str>) -> Result<Self, Failure> {
        let model = Some(name.parse().map_err(Failure::usage)?);
        let base_url = base_url.map(str::to_owned);
        Ok(match (&self.model, &model) {
            (Some(Choice::Provider(old, _)), Some(Choice::Provider(new, _))) if old == new && base_url.is_none() => {
                Self { model, ..self.clone() }
            }
            _ => Self { model, base_url, context_tokens: None },
        })
    }

    pub(in crate::cli) async fn load(&self) -> Result<Arc<dyn Model>, Failure> {
        let choice = match &self.model {
            Some(choice) => Ok(choice.clone()),
            None if Api::Anthropic.has_key() => "anthropic".parse(),
            None if Api::OpenAi.has_key() => "openai".parse(),
            None => "local".parse(),
        };
        match choice.map_err(Failure::usage)? {
            Choice::Provider(api, id) => {
                let provider = Provider::from_env(api, &id, self.base_url.as_deref()).map_err(Failure::usage)?;
                Ok(Arc::new(self.context_tokens.map(usize::from).into_iter().fold(provider, Provider::context_tokens)))
            }
            Choice::Local(_) if self.base_url.is_some() => Err(Failure::usage("the embedded model has no base URL")),
            Choice::Local(source) => load_local(source.as_deref(), self.model.is_none()).await,
        }
    }
}

const OTHER_MODELS: &str = "set ANTHROPIC_API_KEY or OPENAI_API_KEY, or give --model";

#[cfg(feature = "local-model")]
async fn load_local(source: Option<&str>, is_default: bool) -> Result<Arc<dyn Model>, Failure> {
    use std::sync::{Once, OnceLock};

    use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
    use mcp_agent::local::{LocalModel, Progress};

    use crate::cli::terminal::{note, safe};

    if is_default {
        note(format_args!("Using the small embedded model. For a stronger one, {OTHER_MODELS}."));
    }
    let (waiting, bar) = (Once::new(), OnceLock::new());
    let new_bar = || {
        note("Downloading the model; this happens once.");
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left");
        ProgressBar::no_length().with_style(style.expect("the template is valid")).with_finish(ProgressFinish::AndClear)
    };
    let show = |progress: Progress| match progress {
        Progress::Waiting => waiting.call_once(|| note("Waiting for another process to download the model.")),
        Progress::Downloading { file, done, total } => {
            let bar = bar.get_or_init(new_bar);
            bar.set_message(safe(file).into_owned());
            bar.set_length(total.unwrap_or(done));
            bar.set_position(done);
        }
    };
    Ok(Arc::new(LocalModel::load(source, show).await.map_err(Failure::failed)?))
}

#[cfg(not(feature = "local-model"))]
async fn load_local(_source: Option<&str>, _is_default: bool) -> Result<Arc<dyn Model>, Failure> {
    Err(Failure::usage(format_args!("this build has no embedded model: {OTHER_MODELS}")))
}

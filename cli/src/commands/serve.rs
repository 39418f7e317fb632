//! `sealcask serve`

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use clap::Args;
use sealcask_clients::RunWords;
use sealcask_host::{BundleRef, Host, LaunchOptions};
use sealcask_manifests::{ByteSize, Error, Result, Span};
use sealcask_serve::{Service, Settings};
use serde_json::json;

use crate::output;

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// A .cask file, an installed NAME, NAME@sha256:DIGEST, or a gateway's FILE.toml
    bundle: BundleRef,
    /// Where to listen. With no --token-file, it must be loopback
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8000")]
    address: String,
    /// The callers' bearer tokens, one to a line, each alone or after a name
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Take requests from pages of this origin too, as in https://chat.example.com
    #[arg(long = "origin", value_name = "ORIGIN")]
    origins: Vec<String>,
    /// The most sessions at once
    #[arg(long, value_name = "N", default_value = "128")]
    max_sessions: NonZeroUsize,
    /// How many servers are kept started for new sessions
    #[arg(long, value_name = "N", default_value = "2")]
    warm: u8,
    /// End a session that has made no request for this long
    #[arg(long, value_name = "TIME", default_value = "30m")]
    idle: Span,
    /// The largest request
    #[arg(long, value_name = "SIZE", default_value = "4MiB")]
    max_body: ByteSize,
    /// The most requests in a second for each token, over ten seconds
    #[arg(long, value_name = "N", default_value = "1000")]
    rate: NonZeroU32,
    /// How long open calls have to finish after TERM
    #[arg(long, value_name = "TIME", default_value = "20s")]
    drain: Span,
    #[command(flatten)]
    options: LaunchOptions,
}

impl ServeArgs {
    pub(super) fn run(self) -> Result<()> {
        let Self { bundle, address, token_file, origins, max_sessions, warm, idle, max_body, rate, drain, options } =
            self;
        let (host, warn) = (Host::for_launch(&options)?, |text: &str| output::warning(text));
        let (idle, drain) = (idle.duration(), drain.duration());
        let settings = Settings { address, token_file, origins, max_sessions, warm, idle, max_body, rate, drain, warn };
        let shared = match bundle.toml_file() {
            Some(path) => {
                let words = RunWords::from_words(&Vec::from_iter(
                    std::env::args_os().map(|it| it.to_string_lossy().into_owned()),
                ));
                if words.grants().next().is_some() || !options.args.is_empty() {
                    return Err(Error::usage("a gateway takes no grants or arguments on the command line")
                        .help("put them in its file"));
                }
                host.share_gateway(path, settings.token_file.as_deref(), warn)?
            }
            None => host.share_bundle(&bundle, options, settings.token_file.as_deref(), warn)?,
        };
        let service = Service::bind(shared, settings)?;
        let url = format!("http://{}/mcp", service.address());
        output::note(format!("serving {bundle} at {url}"));
        output::data(&json!({"url": url}))?;
        service.run()
    }
}

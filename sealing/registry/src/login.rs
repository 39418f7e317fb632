//! Answering a registry's challenge with a password or a token.

use std::sync::OnceLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use docker_credential::DockerCredential;
use http_auth::ChallengeRef;
use parking_lot::{Mutex, MutexGuard};
use reqwest::Method;
use reqwest::blocking::Response;
use reqwest::header::WWW_AUTHENTICATE;
use sealcask_http::Attempt;
use sealcask_manifests::Error;
use serde::Deserialize;
use url::{Url, form_urlencoded};

use crate::http::{Http, Request, read_body};
use crate::{Access, Reference, Warn, credentials};

const MAX_TOKEN_BYTES: u64 = 1 << 20;

/// What this process shows one repository.
pub(crate) struct Login {
    reference: Reference,
    scope: String,
    warn: Warn,
    /// Looked up only when the registry asks, since a helper may prompt.
    credential: OnceLock<Option<DockerCredential>>,
    authorization: Mutex<Option<String>>,
}

impl Login {
    pub(crate) fn new(reference: &Reference, access: Access, warn: Warn) -> Self {
        let actions = match access {
            Access::Read => "pull",
            Access::Write => "pull,push",
        };
        let scope = format!("repository:{}:{actions}", reference.repository);
        Self { reference: reference.clone(), scope, warn, credential: OnceLock::new(), authorization: Mutex::default() }
    }

    pub(crate) fn authorization(&self) -> MutexGuard<'_, Option<String>> {
        self.authorization.lock()
    }

    /// Prepares a new authorization for the challenge in `refusal`. Returns whether there is one to try.
    pub(crate) fn answer(&self, refusal: &Response, http: &Http) -> Attempt<bool> {
        let headers = refusal.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let challenges: Vec<_> =
            headers.flat_map(|value| http_auth::parse_challenges(value).unwrap_or_default()).collect();
        let of_scheme = |scheme: &str| challenges.iter().find(|it| it.scheme.eq_ignore_ascii_case(scheme));
        let authorization = match of_scheme("bearer") {
            Some(challenge) => Some(format!("Bearer {}", self.fetch_token(challenge, http)?)),
            None => of_scheme("basic").and_then(|_| self.basic()),
        };
        let has_answer = authorization.is_some();
        *self.authorization() = authorization;
        Ok(has_answer)
    }

    /// What to do about a registry that will not let us in.
    pub(crate) fn advice(&self) -> String {
        let host = &self.reference.host;
        let state = match self.credential.get() {
            Some(Some(_)) => "the saved login was not enough; check the repository's name and your rights, or run",
            _ => "no saved login was used; check the repository's name, or run",
        };
        format!("{state} `docker login {host}` or `podman login {host}`")
    }

    /// `text`, which a server wrote, without any credential that it may have echoed.
    pub(crate) fn redact(&self, text: &str) -> String {
        let mut secrets = Vec::from_iter(self.authorization().clone());
        if let Some(Some(DockerCredential::IdentityToken(secret) | DockerCredential::UsernamePassword(_, secret))) =
            self.credential.get()
        {
            secrets.extend(self.basic().into_iter().chain([secret.clone()]));
        }
        let values = secrets.iter().map(|it| it.strip_prefix("Bearer ").or(it.strip_prefix("Basic ")).unwrap_or(it));
        values.filter(|value| !value.is_empty()).fold(text.to_owned(), |text, value| text.replace(value, "[redacted]"))
    }

    fn credential(&self) -> Option<&DockerCredential> {
        self.credential.get_or_init(|| credentials::find(&self.reference, &*self.warn)).as_ref()
    }

    fn basic(&self) -> Option<String> {
        let DockerCredential::UsernamePassword(user, password) = self.credential()? else { return None };
        Some(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
    }

    fn fetch_token(&self, challenge: &ChallengeRef<'_>, http: &Http) -> Attempt<String> {
        #[derive(Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
        }
        let response = http.send(&self.token_request(challenge)?, self.basic().as_deref())?;
        if !response.status().is_success() {
            return Err(crate::refusal::of(response, self));
        }
        let grant: Option<Grant> = serde_json::from_slice(&read_body(response, MAX_TOKEN_BYTES, "a token")?).ok();
        let is_token = |token: &String| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        let token = grant.and_then(|grant| grant.token.filter(is_token).or(grant.access_token.filter(is_token)));
        Ok(token.ok_or_else(|| Error::other("the registry's token service answered with no token"))?)
    }

    fn token_request(&self, challenge: &ChallengeRef<'_>) -> Attempt<Request<'static>> {
        let parameter = |name: &str| {
            challenge
                .params
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
                .map(|(_, value)| value.to_unescaped())
        };
        let realm = parameter("realm").and_then(|realm| Url::parse(&realm).ok());
        let mut realm =
            realm.ok_or_else(|| Error::other("the registry asks for a token but names no token service"))?;
        let asked = parameter("scope").unwrap_or_default();
        let further = asked.split_whitespace().filter(|scope| *scope != self.scope);
        let scopes: Vec<&str> = [self.scope.as_str()].into_iter().chain(further).collect();
        let service = parameter("service").map(|service| ("service", service));
        // The token specification has one parameter for each scope, and its OAuth form one for them all.
        let Some(DockerCredential::IdentityToken(token)) = self.credential() else {
            realm.query_pairs_mut().extend_pairs(scopes.iter().map(|scope| ("scope", scope))).extend_pairs(service);
            return Ok(Request::new(Method::GET, realm));
        };
        let pairs = [("scope", scopes.join(" "))].into_iter().chain(service);
        let refresh = [("grant_type", "refresh_token"), ("client_id", "sealcask"), ("refresh_token", token)];
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).extend_pairs(refresh).finish();
        Ok(Request::new(Method::POST, realm).secret_form(form))
    }
}

//! Certificate checks. Reading the system's roots takes longer than the rest of start-up, so it
//! happens only for HTTPS, and while the connection is being made.

use std::path::PathBuf;
use std::sync::{Arc, Once, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use rustls_platform_verifier::Verifier;

/// The platform's verifier, built on first use.
#[derive(Debug)]
pub struct Roots {
    ca_file: Option<PathBuf>,
    crypto: Arc<CryptoProvider>,
    loading: Once,
    verifier: OnceLock<Result<Verifier, Error>>,
}

pub fn config(roots: Arc<Roots>, versions: &[&str]) -> Result<ClientConfig, Error> {
    let builder = ClientConfig::builder_with_provider(roots.crypto.clone()).with_safe_default_protocol_versions()?;
    let mut config = builder.dangerous().with_custom_certificate_verifier(roots).with_no_client_auth();
    config.alpn_protocols = versions.iter().map(|&version| version.into()).collect();
    Ok(config)
}

impl Roots {
    pub fn new(ca_file: Option<PathBuf>) -> Self {
        Roots {
            ca_file,
            crypto: Arc::new(aws_lc_rs::default_provider()),
            loading: Once::new(),
            verifier: OnceLock::new(),
        }
    }

    pub fn load_in_background(self: &Arc<Self>) {
        self.loading.call_once(|| {
            let roots = self.clone();
            tokio::task::spawn_blocking(move || roots.verifier().is_ok());
        });
    }

    fn verifier(&self) -> Result<&Verifier, Error> {
        let load = || Verifier::new_with_extra_roots(self.private_roots()?, self.crypto.clone());
        self.verifier.get_or_init(load).as_ref().map_err(Clone::clone)
    }

    fn private_roots(&self) -> Result<Vec<CertificateDer<'static>>, Error> {
        let Some(file) = &self.ca_file else { return Ok(Vec::new()) };
        match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
            Ok(roots) if roots.is_empty() => {
                Err(Error::General(format!("{} holds no PEM certificate", file.display())))
            }
            read => read.map_err(|error| Error::General(format!("cannot read {}: {error}", file.display()))),
        }
    }
}

impl ServerCertVerifier for Roots {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.verifier()?.verify_server_cert(end_entity, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.crypto.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.crypto.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.crypto.signature_verification_algorithms.supported_schemes()
    }
}

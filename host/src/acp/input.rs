//! Turns what an editor sends into our own types.

use agent_client_protocol_schema::v1::{ContentBlock, EmbeddedResourceResource, HttpHeader, McpServer};
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use context_language::{Context, bail, ensure, message};

use crate::conversation::{Attachment, AttachmentKind, Upload};
use crate::mcp::ServerScope;
use crate::mcp::config::{Definition, ServerEntry, Transport};
use crate::session::Entry;

fn local_path(uri: &str) -> Option<String> {
    let address = url::Url::parse(uri).ok().filter(|address| address.scheme() == "file")?;
    Some(address.to_file_path().ok()?.to_string_lossy().into())
}

fn upload(name: String, base64: &str) -> Result<Upload> {
    let bytes = BASE64_STANDARD.decode(base64).with_context(|| message!("the data of {name} is not base64"))?;
    Ok(Upload { name, bytes })
}

/// A resource's name stands in the text where its block stood, as the user may have written it into a sentence.
pub fn entry(blocks: Vec<ContentBlock>) -> Result<Entry> {
    let mut entry = Entry::from(String::new());
    for block in blocks {
        let words = match block {
            ContentBlock::Text(block) => block.text,
            ContentBlock::Image(image) => {
                let ending = image.mime_type.rsplit('/').next().unwrap_or_default();
                entry.uploads.push(upload(format!("image.{ending}"), &image.data)?);
                format!("[Image {}]", entry.uploads.len())
            }
            ContentBlock::ResourceLink(link) => {
                entry.files.extend(local_path(&link.uri));
                format!("[{}]({})", link.name, link.uri)
            }
            ContentBlock::Resource(embedded) => match embedded.resource {
                EmbeddedResourceResource::TextResourceContents(resource) => {
                    let kind = AttachmentKind::Mention { name: resource.uri.clone() };
                    entry.attachments.push(Attachment::new(kind, resource.text));
                    resource.uri
                }
                EmbeddedResourceResource::BlobResourceContents(resource) => {
                    entry.uploads.push(upload(resource.uri.clone(), &resource.blob)?);
                    resource.uri
                }
                _ => bail!("a resource must be text or a blob"),
            },
            _ => bail!("a prompt can hold text, pictures and resources, but not sound"),
        };
        if entry.text.ends_with(|c: char| !c.is_whitespace()) && words.starts_with(|c: char| !c.is_whitespace()) {
            entry.text.push(' ');
        }
        entry.text += &words;
    }
    ensure!(!entry.text.trim().is_empty(), "the prompt is empty");
    Ok(Entry { typed: entry.text.clone(), ..entry })
}

pub fn servers(servers: Vec<McpServer>) -> Vec<ServerEntry> {
    let remote = |transport, url, headers: Vec<HttpHeader>| Definition {
        transport: Some(transport),
        url: Some(url),
        headers: headers.into_iter().map(|header| (header.name, header.value)).collect(),
        ..Definition::default()
    };
    let mut entries = Vec::new();
    for server in servers {
        let (name, definition) = match server {
            McpServer::Http(server) => (server.name, remote(Transport::Http, server.url, server.headers)),
            McpServer::Sse(server) => (server.name, remote(Transport::Sse, server.url, server.headers)),
            McpServer::Stdio(server) => {
                let env = server.env.into_iter().map(|variable| (variable.name, variable.value)).collect();
                let command = Some(server.command.to_string_lossy().into());
                (server.name, Definition { command, args: server.args, env, ..Definition::default() })
            }
            _ => continue,
        };
        entries.push(ServerEntry { name, scope: ServerScope::Session, definition });
    }
    entries
}

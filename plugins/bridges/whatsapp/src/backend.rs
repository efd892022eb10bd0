//! The client's store. What only groups, polls and edits need is not kept, as the bridge heeds none of them.

use std::sync::Arc;

use async_trait::async_trait;
use context_sdk::system::now_ms;
use whatsapp_rust::bytes::Bytes;
use whatsapp_rust::wacore::appstate::hash::HashState;
use whatsapp_rust::wacore::appstate::processor::AppStateMutationMAC;
use whatsapp_rust::wacore::store::Device;
use whatsapp_rust::wacore::store::error::Result;
use whatsapp_rust::wacore::store::traits::{
    AppStateSyncKey, AppSyncStore, DeviceListRecord, DeviceStore, LidPnMappingEntry, MsgSecretEntry, MsgSecretStore,
    ProtocolStore, SignalStore, TcTokenEntry,
};

use crate::records::Table;

const DEVICE: Table = Table("device");
const IDENTITIES: Table = Table("identity");
const SESSIONS: Table = Table("session");
const PRE_KEYS: Table = Table("pre-key");
const SIGNED_PRE_KEYS: Table = Table("signed-pre-key");
const SENDER_KEYS: Table = Table("sender-key");
const SYNC_KEYS: Table = Table("sync-key");
const SYNC_VERSIONS: Table = Table("sync-version");
const MUTATIONS: Table = Table("mutation");
const NUMBERS: Table = Table("number");
const OPAQUE_IDS: Table = Table("opaque-id");
const BASE_KEYS: Table = Table("base-key");
const DEVICE_LISTS: Table = Table("device-list");
const TOKENS: Table = Table("token");
const SENT: Table = Table("sent");

pub struct Vault;

fn bytes(table: Table, id: impl std::fmt::Display) -> Result<Option<Bytes>> {
    Ok(table.get::<Vec<u8>>(id)?.map(Into::into))
}

fn mutation(collection: &str, index: &[u8]) -> String {
    format!("{collection}/{index:02x?}")
}

#[async_trait(?Send)]
impl DeviceStore for Vault {
    async fn save(&self, device: &Device) -> Result<()> {
        DEVICE.put("", device)
    }

    async fn load(&self) -> Result<Option<Device>> {
        DEVICE.get("")
    }

    async fn exists(&self) -> Result<bool> {
        Ok(!DEVICE.ids("").is_empty())
    }

    async fn create(&self) -> Result<i32> {
        DEVICE.put("", Device::new()).map(|()| 1)
    }
}

#[async_trait(?Send)]
impl SignalStore for Vault {
    async fn put_identity(&self, address: &str, key: [u8; 32]) -> Result<()> {
        IDENTITIES.put(address, key)
    }

    async fn load_identity(&self, address: &str) -> Result<Option<[u8; 32]>> {
        IDENTITIES.get(address)
    }

    async fn delete_identity(&self, address: &str) -> Result<()> {
        IDENTITIES.delete([address])
    }

    async fn get_session(&self, address: &str) -> Result<Option<Bytes>> {
        bytes(SESSIONS, address)
    }

    async fn put_session(&self, address: &str, session: &[u8]) -> Result<()> {
        SESSIONS.put(address, session)
    }

    async fn put_sessions_batch(&self, sessions: &[(Arc<str>, Bytes)]) -> Result<()> {
        SESSIONS.put_all(sessions.iter().map(|(address, session)| (address, &session[..])))
    }

    async fn delete_session(&self, address: &str) -> Result<()> {
        SESSIONS.delete([address])
    }

    async fn store_prekey(&self, id: u32, record: &[u8], _uploaded: bool) -> Result<()> {
        PRE_KEYS.put(id, record)
    }

    async fn store_prekeys_batch(&self, keys: &[(u32, Bytes)], _uploaded: bool) -> Result<()> {
        PRE_KEYS.put_all(keys.iter().map(|(id, record)| (id, &record[..])))
    }

    async fn load_prekey(&self, id: u32) -> Result<Option<Bytes>> {
        bytes(PRE_KEYS, id)
    }

    /// The client goes by the marks in its device's record, and never reads this one back.
    async fn mark_prekeys_uploaded(&self, _ids: &[u32]) -> Result<()> {
        Ok(())
    }

    async fn remove_prekey(&self, id: u32) -> Result<()> {
        PRE_KEYS.delete([id])
    }

    async fn get_max_prekey_id(&self) -> Result<u32> {
        Ok(PRE_KEYS.ids("").iter().filter_map(|id| id.parse().ok()).max().unwrap_or(0))
    }

    async fn store_signed_prekey(&self, id: u32, record: &[u8]) -> Result<()> {
        SIGNED_PRE_KEYS.put(id, record)
    }

    async fn load_signed_prekey(&self, id: u32) -> Result<Option<Vec<u8>>> {
        SIGNED_PRE_KEYS.get(id)
    }

    async fn load_all_signed_prekeys(&self) -> Result<Vec<(u32, Vec<u8>)>> {
        Ok(SIGNED_PRE_KEYS.all()?.into_iter().filter_map(|(id, record)| Some((id.parse().ok()?, record))).collect())
    }

    async fn remove_signed_prekey(&self, id: u32) -> Result<()> {
        SIGNED_PRE_KEYS.delete([id])
    }

    /// Kept, or the client would ask a group's members to send each message again.
    async fn put_sender_key(&self, address: &str, record: &[u8]) -> Result<()> {
        SENDER_KEYS.put(address, record)
    }

    async fn get_sender_key(&self, address: &str) -> Result<Option<Vec<u8>>> {
        SENDER_KEYS.get(address)
    }

    async fn delete_sender_key(&self, address: &str) -> Result<()> {
        SENDER_KEYS.delete([address])
    }
}

#[async_trait(?Send)]
impl AppSyncStore for Vault {
    async fn get_sync_key(&self, key_id: &[u8]) -> Result<Option<AppStateSyncKey>> {
        Ok(SYNC_KEYS.get::<(Vec<u8>, _)>(format!("{key_id:02x?}"))?.map(|(_, key)| key))
    }

    async fn set_sync_key(&self, key_id: &[u8], key: AppStateSyncKey) -> Result<()> {
        SYNC_KEYS.put(format!("{key_id:02x?}"), (key_id, key))
    }

    async fn get_latest_sync_key_id(&self) -> Result<Option<Vec<u8>>> {
        let keys = SYNC_KEYS.all::<(Vec<u8>, AppStateSyncKey)>()?;
        Ok(keys.into_iter().max_by_key(|(_, (_, key))| key.timestamp).map(|(_, (id, _))| id))
    }

    async fn get_version(&self, name: &str) -> Result<HashState> {
        Ok(SYNC_VERSIONS.get(name)?.unwrap_or_default())
    }

    async fn set_version(&self, name: &str, state: HashState) -> Result<()> {
        SYNC_VERSIONS.put(name, state)
    }

    async fn put_mutation_macs(&self, name: &str, _version: u64, mutations: &[AppStateMutationMAC]) -> Result<()> {
        MUTATIONS.put_all(mutations.iter().map(|each| (mutation(name, &each.index_mac), &each.value_mac)))
    }

    async fn get_mutation_mac(&self, name: &str, index_mac: &[u8]) -> Result<Option<Vec<u8>>> {
        MUTATIONS.get(mutation(name, index_mac))
    }

    async fn delete_mutation_macs(&self, name: &str, index_macs: &[Vec<u8>]) -> Result<()> {
        MUTATIONS.delete(index_macs.iter().map(|index| mutation(name, index)))
    }

    async fn clear_mutation_macs(&self, name: &str) -> Result<()> {
        MUTATIONS.delete(MUTATIONS.ids(format!("{name}/")))
    }
}

#[async_trait(?Send)]
impl ProtocolStore for Vault {
    async fn get_sender_key_devices(&self, _group: &str) -> Result<Vec<(String, bool)>> {
        Ok(Vec::new())
    }

    async fn set_sender_key_status(&self, _group: &str, _entries: &[(&str, bool)]) -> Result<()> {
        Ok(())
    }

    async fn clear_sender_key_devices(&self, _group: &str) -> Result<()> {
        Ok(())
    }

    async fn delete_sender_key_device_rows(&self, _devices: &[&str]) -> Result<()> {
        Ok(())
    }

    async fn clear_all_sender_key_devices(&self) -> Result<()> {
        Ok(())
    }

    async fn get_lid_mapping(&self, lid: &str) -> Result<Option<LidPnMappingEntry>> {
        NUMBERS.get(lid)
    }

    async fn get_pn_mapping(&self, phone: &str) -> Result<Option<LidPnMappingEntry>> {
        OPAQUE_IDS.get::<String>(phone)?.map_or(Ok(None), |lid| NUMBERS.get(lid))
    }

    async fn put_lid_mapping(&self, entry: &LidPnMappingEntry) -> Result<()> {
        self.put_lid_mappings(std::slice::from_ref(entry)).await
    }

    async fn put_lid_mappings(&self, entries: &[LidPnMappingEntry]) -> Result<()> {
        NUMBERS.put_all(entries.iter().map(|entry| (&entry.lid, entry)))?;
        OPAQUE_IDS.put_all(entries.iter().map(|entry| (&entry.phone_number, &entry.lid)))
    }

    async fn get_all_lid_mappings(&self) -> Result<Vec<LidPnMappingEntry>> {
        Ok(NUMBERS.all()?.into_iter().map(|(_, entry)| entry).collect())
    }

    async fn save_base_key(&self, address: &str, message_id: &str, base_key: &[u8]) -> Result<()> {
        BASE_KEYS.put(format!("{address}/{message_id}"), base_key)
    }

    async fn has_same_base_key(&self, address: &str, message_id: &str, current: &[u8]) -> Result<bool> {
        Ok(bytes(BASE_KEYS, format!("{address}/{message_id}"))?.is_some_and(|key| key == current))
    }

    async fn delete_base_key(&self, address: &str, message_id: &str) -> Result<()> {
        BASE_KEYS.delete([format!("{address}/{message_id}")])
    }

    async fn update_device_list(&self, record: DeviceListRecord) -> Result<()> {
        DEVICE_LISTS.put(&record.user, &record)
    }

    async fn get_devices(&self, user: &str) -> Result<Option<DeviceListRecord>> {
        DEVICE_LISTS.get(user)
    }

    async fn delete_devices(&self, user: &str) -> Result<()> {
        DEVICE_LISTS.delete([user])
    }

    async fn get_tc_token(&self, jid: &str) -> Result<Option<TcTokenEntry>> {
        TOKENS.get(jid)
    }

    async fn put_tc_token(&self, jid: &str, entry: &TcTokenEntry) -> Result<()> {
        TOKENS.put(jid, entry)
    }

    async fn delete_tc_token(&self, jid: &str) -> Result<()> {
        TOKENS.delete([jid])
    }

    async fn get_all_tc_token_jids(&self) -> Result<Vec<String>> {
        Ok(TOKENS.ids(""))
    }

    async fn delete_expired_tc_tokens(&self, token_cutoff: i64, sender_cutoff: i64) -> Result<u32> {
        TOKENS.delete_where(|entry: &TcTokenEntry| {
            (entry.token.is_empty() || entry.token_timestamp < token_cutoff)
                && entry.sender_timestamp.is_none_or(|sent| sent < sender_cutoff)
        })
    }

    /// For a phone that could not decrypt it, and asks again.
    async fn store_sent_message(&self, chat: &str, message_id: &str, payload: &[u8]) -> Result<()> {
        SENT.put(format!("{chat}/{message_id}"), (now_ms() / 1000, payload))
    }

    async fn take_sent_message(&self, chat: &str, message_id: &str) -> Result<Option<Vec<u8>>> {
        let id = format!("{chat}/{message_id}");
        let sent = SENT.get::<(i64, Vec<u8>)>(&id)?;
        SENT.delete([id]).map(|()| sent.map(|(_, payload)| payload))
    }

    async fn delete_expired_sent_messages(&self, cutoff: i64) -> Result<u32> {
        SENT.delete_where(|(time, _): &(i64, Vec<u8>)| *time < cutoff)
    }
}

#[async_trait(?Send)]
impl MsgSecretStore for Vault {
    async fn put_msg_secrets(&self, _entries: Vec<MsgSecretEntry>) -> Result<usize> {
        Ok(0)
    }

    async fn get_msg_secret(&self, _chat: &str, _sender: &str, _message_id: &str) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    async fn delete_expired_msg_secrets(&self, _cutoff: i64) -> Result<u32> {
        Ok(0)
    }
}

//! A tree as manifests and checkpoints store it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Run, Tree, Version, VirtualTable};
use crate::encoding::{Decoder, Encoder};
use crate::error::Result;
use crate::key::KeyRange;
use crate::keyspace::Header;
use crate::table::{FileRef, Metadata, Table, TableStore};

#[derive(Debug, Clone)]
pub(crate) struct TableRecord {
    pub(crate) file: FileRef,
    /// What is visible of the table.
    pub(crate) range: KeyRange,
    /// Format version 1 has none. The table is then the whole file.
    pub(crate) metadata: Option<Arc<Metadata>>,
}

impl TableRecord {
    /// What tells the table from all others, and its length.
    pub(crate) fn identity(&self) -> ((FileRef, u64), u64) {
        let (end, len) = match &self.metadata {
            Some(metadata) => (metadata.end, metadata.len()),
            None => (self.file.len, self.file.len),
        };
        ((self.file, end), len)
    }

    fn encode(&self, out: &mut Vec<u8>) {
        self.file.encode(out);
        self.range.encode(out);
        out.push(self.metadata.is_some().into());
        self.metadata.iter().for_each(|metadata| metadata.encode(out));
    }

    fn decode(input: &mut Decoder<'_>, version: u32) -> Option<Self> {
        let (file, range) = (FileRef::decode(input)?, KeyRange::decode(input)?);
        let mut metadata = None;
        if version > 1 && input.bool()? {
            metadata = Some(Metadata::decode(input).filter(|it| it.end <= file.len)?.into());
        }
        (!range.is_empty()).then_some(Self { file, range, metadata })
    }
}

#[derive(Debug, Clone)]
pub(crate) struct TreeRecord {
    /// What the log calls the keyspace.
    pub(crate) id: u32,
    pub(crate) header: Header,
    /// Oldest first.
    pub(crate) runs: Vec<Vec<TableRecord>>,
}

impl TreeRecord {
    pub(crate) fn all_of(version: &Version) -> Vec<Self> {
        let table = |VirtualTable { physical, range, .. }: &VirtualTable| TableRecord {
            file: physical.file(),
            range: range.clone(),
            metadata: Some(physical.metadata().clone()),
        };
        let record = |(&id, tree): (&u32, &Arc<Tree>)| {
            let runs = tree.runs.iter().map(|run| run.tables.iter().map(table).collect()).collect();
            Self { id, header: tree.header.clone(), runs }
        };
        version.iter().map(record).collect()
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = &TableRecord> {
        self.runs.iter().flatten()
    }

    /// A file may come more than once.
    pub(crate) fn files(records: &[Self]) -> impl Iterator<Item = FileRef> {
        records.iter().flat_map(Self::tables).map(|table| table.file)
    }

    /// It reads only the tables that have no metadata.
    pub(crate) fn open(&self, store: &TableStore) -> Result<Arc<Tree>> {
        let (mut known, mut runs) = (BTreeMap::<_, Arc<Table>>::new(), Vec::new());
        for run in &self.runs {
            let mut tables = Vec::new();
            for record in run {
                let (identity, file) = (record.identity().0, store.file(record.file));
                let table = match (known.get(&identity), &record.metadata) {
                    (Some(table), _) => table.clone(),
                    (None, Some(metadata)) => Table::new(file, metadata.clone()),
                    (None, None) => Table::of_whole_file(file)?,
                };
                known.insert(identity, table.clone());
                tables.extend(VirtualTable::new(table, &record.range));
            }
            runs.extend(Run::new(tables, None));
        }
        Ok(Tree::new(self.header.clone(), runs))
    }

    pub(crate) fn encode_all(records: &[Self], out: &mut Vec<u8>) {
        out.put_len(records.len());
        for Self { id, header, runs } in records {
            out.put_varint((*id).into());
            header.encode(out);
            out.put_len(runs.len());
            for run in runs {
                out.put_len(run.len());
                run.iter().for_each(|table| table.encode(out));
            }
        }
    }

    pub(crate) fn decode_all(input: &mut Decoder<'_>, version: u32) -> Option<Vec<Self>> {
        let is_before = |a: &TableRecord, b: &TableRecord| {
            a.range.end().is_some_and(|end| end <= b.range.start())
        };
        let run = |input: &mut Decoder<'_>| {
            input
                .list(|input| TableRecord::decode(input, version))
                .filter(|it| it.is_sorted_by(is_before))
        };
        input.list(|input| {
            let (id, header) = (input.varint()?.try_into().ok()?, Header::decode(input)?);
            Some(Self { id, header, runs: input.list(run)? })
        })
    }
}

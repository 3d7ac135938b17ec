//! A record's headers. The crate's own accessor panics on a name that is not UTF-8.

#![expect(unsafe_code, reason = "two calls into librdkafka")]

use std::ffi::CStr;
use std::{ptr, slice};

use rdkafka::bindings::{rd_kafka_header_get_all, rd_kafka_message_headers};
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as FOUND;

use crate::message::Header;

pub(super) fn copy(message: &BorrowedMessage<'_>) -> Vec<Header> {
    let (mut list, mut copies) = (ptr::null_mut(), Vec::new());
    // SAFETY: the message is alive, and only this thread has it.
    if unsafe { rd_kafka_message_headers(message.ptr(), &mut list) } != FOUND {
        return copies;
    }
    let (mut name, mut value, mut len) = (ptr::null(), ptr::null(), 0);
    // SAFETY: the list lives as long as the message. For an index that it has, it lends a name
    // that ends in NUL, and either null or `len` bytes.
    unsafe {
        while rd_kafka_header_get_all(list, copies.len(), &mut name, &mut value, &mut len) == FOUND
        {
            let bytes = (!value.is_null()).then(|| slice::from_raw_parts(value.cast::<u8>(), len));
            copies.push((CStr::from_ptr(name).to_string_lossy().into(), bytes.map(Vec::from)));
        }
    }
    copies
}

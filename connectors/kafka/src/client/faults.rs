//! What librdkafka's errors mean for the caller.

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaConfRes;

use crate::config::may_show;
use crate::{Config, Error, ErrorKind};

/// Only codes known to pass are `Unreachable`. After some others, such as a batch that it cannot
/// decompress, librdkafka goes on with the next records as if nothing were missing.
fn kind_of(code: Code) -> ErrorKind {
    match code {
        Code::AllBrokersDown
        | Code::BrokerNotAvailable
        | Code::BrokerTransportFailure
        | Code::CoordinatorLoadInProgress
        | Code::CoordinatorNotAvailable
        | Code::DestroyBroker
        | Code::FencedLeaderEpoch
        | Code::KafkaStorageError
        | Code::LeaderNotAvailable
        | Code::NetworkException
        | Code::NotCoordinator
        | Code::NotLeaderForPartition
        | Code::OffsetNotAvailable
        | Code::OperationTimedOut
        | Code::PollExceeded
        | Code::RebalanceInProgress
        | Code::ReplicaNotAvailable
        | Code::RequestTimedOut
        | Code::Resolve
        | Code::SSL
        | Code::TimedOutQueue
        | Code::Unknown
        | Code::UnknownLeaderEpoch
        | Code::UnstableOffsetCommit
        | Code::WaitingForCoordinator => ErrorKind::Unreachable,
        Code::UnknownPartition | Code::UnknownTopic | Code::UnknownTopicOrPartition => {
            ErrorKind::UnknownTopic
        }
        Code::Authentication
        | Code::ClusterAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::SaslAuthenticationFailed
        | Code::TopicAuthorizationFailed => ErrorKind::Denied,
        Code::AutoOffsetReset | Code::LogTruncation | Code::OffsetOutOfRange => {
            ErrorKind::OutOfRange
        }
        Code::BadCompression
        | Code::BadMessage
        | Code::InvalidMessage
        | Code::MessageSizeTooLarge
        | Code::NotImplemented
        | Code::UnsupportedCompressionType => ErrorKind::Unreadable,
        _ => ErrorKind::Closed,
    }
}

pub(super) fn of_code(code: Code, reason: Option<&str>) -> Error {
    let hint = match code {
        Code::NotImplemented | Code::UnsupportedCompressionType => {
            "; gzip (0x1) and zstd (0x4) each need their cargo feature"
        }
        _ => "",
    };
    Error::new(kind_of(code), format_args!("{}{hint}", reason.unwrap_or(&code.to_string())))
}

/// A commit skips nothing, so it is worth retrying, as `Unreachable`, unless it can never succeed.
pub(super) fn of_commit(error: &KafkaError) -> Error {
    let code = error.rdkafka_error_code().unwrap_or(Code::Unknown);
    let kind = match code {
        Code::Fatal | Code::FencedInstanceId | Code::InvalidGroupId => ErrorKind::Closed,
        _ if kind_of(code) == ErrorKind::Denied => ErrorKind::Denied,
        _ => ErrorKind::Unreachable,
    };
    Error::new(kind, code)
}

/// Why librdkafka would not make a client. The crate's own account of that shows the value.
pub(super) fn refusal(config: &Config, error: KafkaError) -> Error {
    let cause = match error {
        KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, _, name, _) => {
            let name = if may_show(&name) { &name } else { "like the one with no dot in its name" };
            return Error::invalid(format_args!("librdkafka has no option {name}"));
        }
        KafkaError::ClientConfig(_, cause, ..) | KafkaError::ClientCreation(cause) => cause,
        other => other.to_string(),
    };
    let is_left_out = cause.contains("build time") || cause.contains("No provider for SASL");
    let hint = match is_left_out {
        true => "; TLS, SCRAM and GSSAPI (the default SASL mechanism) each need a cargo feature",
        false => "",
    };
    Error::invalid(format_args!("{}{hint}", config.redact(&cause)))
}

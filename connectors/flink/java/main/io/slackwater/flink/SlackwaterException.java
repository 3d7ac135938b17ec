package io.slackwater.flink;

import org.apache.flink.util.FlinkRuntimeException;

/** A failure of the state backend. The message names the cause, and the file if there is one. */
public final class SlackwaterException extends FlinkRuntimeException {
    private static final long serialVersionUID = 1L;

    public SlackwaterException(String message) {
        super(message);
    }

    public SlackwaterException(String message, Throwable cause) {
        super(message, cause);
    }
}

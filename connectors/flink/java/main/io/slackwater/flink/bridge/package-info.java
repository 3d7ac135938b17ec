/** Internal. The boundary to the native library. It knows bytes, and nothing of Flink's state. */
package io.slackwater.flink.bridge;

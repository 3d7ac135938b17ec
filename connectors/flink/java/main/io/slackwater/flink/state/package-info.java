/** Internal. Flink's keyed state and timers, as stored bytes. */
package io.slackwater.flink.state;

package io.slackwater.flink.testing;

import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Marks a static method, in a class whose name ends in "Test", as a test. It takes nothing, or the
 * {@link java.nio.file.Path} of an empty folder that is deleted afterwards.
 */
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.METHOD)
public @interface Test {
    /** Leaves the test out of the quick part. */
    boolean slow() default false;

    /** Leaves the test out when one of Flink's backends is under test. */
    boolean onlyOurs() default false;
}

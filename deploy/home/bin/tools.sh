#!/bin/sh
self=$(readlink -f -- "$0") && . "${self%/*}/../libexec/env.sh" || exit 1
need_java tools.sh "Without Java, \`$GODDARD_HOME/bin/goddard admin\` sends and finds messages."
set -f # the options are split into words, and no more
exec "$java" $java_options -XX:TieredStopAtLevel=1 -XX:+UseSerialGC $JAVA_OPT -cp "$ROCKETMQ_HOME/conf:$GODDARD_HOME/lib/*${CLASSPATH:+:$CLASSPATH}" "$@"

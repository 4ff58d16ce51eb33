# Read by each script in bin/, which has set $self to its own real path.
GODDARD_HOME=$(CDPATH='' cd -- "$(dirname -- "$self")/.." && pwd) || exit 1
: "${ROCKETMQ_HOME:=$GODDARD_HOME}"
export GODDARD_HOME ROCKETMQ_HOME

# need_java NAME HINT ends the script unless Apache's jars and a JVM are here, and sets $java.
need_java() {
	java=${JAVA_HOME:+$JAVA_HOME/bin/}java
	for jar in "$GODDARD_HOME"/lib/rocketmq-tools-*.jar; do
		[ -f "$jar" ] && command -v "$java" >/dev/null && return
	done
	cat >&2 <<-END
		$1: this is Apache's program, and needs its jars and Java.
		Use the image whose tag ends in -full, or in an archive install Java and run once:
		    mvn -f $GODDARD_HOME/lib/pom.xml
		$2
	END
	exit 1
}

# Java 8 passes over the options that later ones need.
java_options='-XX:+IgnoreUnrecognizedVMOptions --add-opens=java.base/java.nio=ALL-UNNAMED --add-opens=java.base/sun.nio.ch=ALL-UNNAMED'

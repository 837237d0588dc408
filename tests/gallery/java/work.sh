# shellcheck shell=bash
# A class is compiled, packed and run.
javac Work.java
jar --create --file work.jar --main-class Work Work.class
expect '19888890 true child 0' java -XX:+UseG1GC -Xmx64m -jar work.jar

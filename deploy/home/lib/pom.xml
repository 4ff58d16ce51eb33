<!-- `mvn -f pom.xml` puts Apache's released mqadmin and examples in this folder. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>goddard</groupId>
  <artifactId>java-tools</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <properties>
    <rocketmq.version>5.5.0</rocketmq.version>
    <outputDirectory>${project.basedir}</outputDirectory>
    <includeScope>runtime</includeScope>
  </properties>
  <dependencies>
    <dependency><groupId>org.apache.rocketmq</groupId><artifactId>rocketmq-tools</artifactId><version>${rocketmq.version}</version></dependency>
    <dependency><groupId>org.apache.rocketmq</groupId><artifactId>rocketmq-example</artifactId><version>${rocketmq.version}</version></dependency>
  </dependencies>
  <build><defaultGoal>dependency:copy-dependencies</defaultGoal></build>
</project>

<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="c" prefix="n" suffix="" radical="0-63" speed="1Gf" core="4" bw="1Gbps" lat="50us" bb_bw="300MiBps" bb_lat="0.02ms" loopback_bw="5GBps" loopback_lat="500ns"/>
</platform>

<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <!-- Two squares side by side, so that many pairs have several shortest paths. -->
  <zone id="grid" routing="Floyd">
    <host id="h0" speed="1Gf"/>
    <host id="h1" speed="1Gf"/>
    <host id="h2" speed="1Gf"/>
    <host id="h3" speed="1Gf"/>
    <host id="h4" speed="1Gf"/>
    <host id="h5" speed="1Gf"/>
    <link id="h3h2" bandwidth="900MBps" latency="10us"/>
    <link id="h5h0" bandwidth="100MBps" latency="20us"/>
    <link id="h1h2" bandwidth="700MBps" latency="30us"/>
    <link id="h4h5" bandwidth="350MBps" latency="40us"/>
    <link id="h0h1" bandwidth="500MBps" latency="50us"/>
    <link id="h3h4" bandwidth="1100MBps" latency="60us"/>
    <link id="h1h4" bandwidth="200MBps" latency="70us"/>
    <route src="h3" dst="h2"><link_ctn id="h3h2"/></route>
    <route src="h5" dst="h0"><link_ctn id="h5h0"/></route>
    <route src="h1" dst="h2"><link_ctn id="h1h2"/></route>
    <route src="h4" dst="h5"><link_ctn id="h4h5"/></route>
    <route src="h0" dst="h1"><link_ctn id="h0h1"/></route>
    <route src="h3" dst="h4"><link_ctn id="h3h4"/></route>
    <route src="h1" dst="h4"><link_ctn id="h1h4"/></route>
  </zone>
</platform>

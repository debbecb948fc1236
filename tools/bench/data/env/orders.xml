<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE shop [
  <!ENTITY owner "Corner Books">
]>
<shop xmlns="urn:example:shop" xmlns:n="urn:example:notes" name="&owner;">
  <!-- open orders -->
  <order id="1" customer="north">
    <item price="24.5" count="2">atlas &amp; maps &#233;</item>
    <n:note><![CDATA[call <first>]]></n:note>
  </order>
  <?print copies="2"?>
  <order id="2" customer="south"/>
</shop>
